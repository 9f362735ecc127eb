"""Reads what `histoline slide` wrote, without TensorFlow.

DIR has slides.csv, and a folder for each slide. A slide that was given alone has DIR itself.
"""

import csv
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from histoline.common.bucket_paths import as_path
from histoline.common.errors import InputError
from histoline.common.spreadsheet import as_typed
from histoline.imaging.slide_results import ATTENTION_FILE as ATTENTION_FILE
from histoline.imaging.slide_results import EMBEDDINGS_FOLDER as EMBEDDINGS_FOLDER
from histoline.imaging.slide_results import MAP_FILE as MAP_FILE
from histoline.imaging.slide_results import REGIONS_FILE as REGIONS_FILE
from histoline.imaging.slide_results import SLIDES_FILE as SLIDES_FILE
from histoline.imaging.slide_results import TILE_SHAPES_FILE as TILE_SHAPES_FILE
from histoline.imaging.slide_results import TILES_FILE as TILES_FILE
from histoline.imaging.slide_results import TOP_FOLDER as TOP_FOLDER
from histoline.serving.slides.record import RECORD_FILE, Box, NewerResults, SlideRecord


@dataclass(frozen=True)
class TileRow:
    box: Box
    label: str
    probabilities: dict[str, float]
    uncertainty: float | None
    flags: tuple[str, ...]
    tissue: float
    version: int | None
    left_out: str = ""  # Why it counts in neither the call nor the areas.
    attention: float | None = None  # Its share in the call, where the model learned from diagnoses.


@dataclass(frozen=True)
class FinishedSlide:
    folder: Path
    record: SlideRecord

    @property
    def file(self) -> Path:
        """Where the slide was, unless it has been moved along with its results."""
        known, moved = as_path(self.record.source.file), self.folder / self.record.relative_file
        return moved.resolve() if not os.path.exists(known) and os.path.exists(moved) else known

    @property
    def is_whole(self) -> bool:
        """Not so once one of its files has been taken away or cut short."""
        files = {self.folder / name: size for name, size in self.record.files.items()}
        return all(file.is_file() and file.stat().st_size == size for file, size in files.items())

    def tiles(self) -> Iterator[TileRow]:
        return read_tiles(self.folder / TILES_FILE)


def finished_slides(results: Path) -> Iterator[FinishedSlide]:
    """In the order of their folders' names. They may be from several models."""
    inside = sorted(results.iterdir()) if results.is_dir() else []
    return filter(None, map(finished_slide, [results, *inside]))


def finished_slide(folder: Path) -> FinishedSlide | None:
    if not os.path.isfile(folder / RECORD_FILE):
        return None
    try:
        return FinishedSlide(folder, SlideRecord.read(folder))
    except NewerResults:
        raise
    except InputError:
        return None


def read_tiles(file: Path) -> Iterator[TileRow]:
    try:
        with file.open(newline="", encoding="utf-8-sig") as table:
            yield from map(tile_of, csv.DictReader(table))
    except (OSError, ValueError, KeyError, TypeError, AttributeError, csv.Error) as error:
        raise InputError(f"{file} is missing or damaged. Run `histoline slide` again.") from error


def tile_of(cells: dict[str, str]) -> TileRow:
    return TileRow(
        box=(int(cells["x"]), int(cells["y"]), int(cells["width"]), int(cells["height"])),
        label=as_typed(cells["predicted"]),
        probabilities={name[2:]: float(p) for name, p in cells.items() if name.startswith("p_")},
        uncertainty=float(cells["uncertainty"]) if cells["uncertainty"] else None,
        flags=tuple(cells["flags"].split()),
        tissue=float(cells["tissue"]),
        version=int(cells["version"]) if cells["version"] else None,
        left_out=cells.get("left_out", ""),
        attention=float(cells["attention"]) if cells.get("attention") else None,
    )
