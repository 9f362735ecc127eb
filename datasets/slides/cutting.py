"""Cuts one slide's tiles into the cache. That knows nothing of labels, which may change freely.

Each tile is a file of its own, which appears whole or not at all. A rejected tile is an empty file
that is named for its fault. So a run can be killed, or share the folder with another.
"""

import functools
import io
import os
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import openslide
from numpy.typing import NDArray

from histoline.common import progress
from histoline.common.atomic import write_atomically
from histoline.common.code_digest import code_digest
from histoline.common.digests import short_digest
from histoline.common.errors import writing_to
from histoline.common.parallel import map_in_threads
from histoline.imaging.bucket_slides import slide_at
from histoline.imaging.decode import Picture
from histoline.imaging.ink import Mask
from histoline.imaging.quality import FAULTS, Fault, Quality
from histoline.imaging.slides import Pair, Slide, Tiling
from histoline.imaging.tissue import LEAST_TISSUE, choose_tiles, read_overview, tissue_and_ink

type Place = tuple[int, int]  # A tile's column and row.

# What is known of a tile. A fault is its index in FAULTS.
CLEAN, UNREAD = -1, -2
ROWS_PER_FOLDER = 16
ENDINGS = {"png": CLEAN} | {fault: index for index, fault in enumerate(FAULTS)}


@dataclass(frozen=True)
class Cut:
    """All that decides a slide's tiles, but for its pixels."""

    slide_microns: Pair
    size: tuple[int, int]
    microns: float
    sought: tuple[Fault, ...]

    def tiling_of(self, slide: Slide) -> Tiling:
        return Tiling.of(slide, self.slide_microns, self.size, self.microns)


@dataclass(frozen=True)
class Tissue:
    chosen: Mask
    inked: Mask  # These would be chosen, if their colour were not a pen's.
    quality: Quality


class Cutter:
    def __init__(self, file: Path, cut: Cut, folder: Path) -> None:
        """`folder` is the slide's own."""
        self.tiling, self._cut = cut.tiling_of(slide_at(file)), cut
        self._folder = folder / short_digest(f"{cut}{_version()}")

    @functools.cached_property
    def tissue(self) -> Tissue:
        file = self._folder / "tissue.npz"
        try:
            with file.open("rb") as stream:
                found = dict(np.load(stream))
        except (OSError, EOFError, ValueError, zipfile.BadZipFile):
            found = self._find_tissue()
            np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **found)
            self._write(file, buffer.getvalue())
        microns, enlargement, has_pens_colours = found["quality"].tolist()
        quality = Quality(microns, enlargement, bool(has_pens_colours))
        return Tissue(found["chosen"], found["inked"], quality)

    def known(self) -> NDArray[np.int8]:
        """[rows, columns]: CLEAN, UNREAD or a fault."""
        found = np.full((self.tiling.rows, self.tiling.columns), UNREAD, np.int8)
        for folder in self._folder.glob("[0-9]*/"):
            for entry in list(os.scandir(folder)):
                place, _, ending = entry.name.partition(".")
                # A power cut may leave a file empty.
                if ending in ENDINGS and (ending != "png" or entry.stat().st_size):
                    column, row = map(int, place.split("_"))
                    found[row, column] = ENDINGS[ending]
        return found

    def location(self, place: Place, ending: str = "png") -> str:
        return f"{self._folder}/{place[1] // ROWS_PER_FOLDER}/{place[0]}_{place[1]}.{ending}"

    def cut(self, places: Sequence[Place]) -> None:
        cut_tile = functools.partial(self._cut_tile, self.tissue.quality)
        for _ in map_in_threads(cut_tile, places):
            progress.advance()

    def _cut_tile(self, quality: Quality, place: Place) -> None:
        """The very pixels that `histoline slide` sends to a model."""
        tile = self.tiling.read(*place)
        if fault := quality.fault(tile, self._cut.sought):
            self._write(Path(self.location(place, fault)), b"")
        else:
            self._write(Path(self.location(place)), Picture(tile).encoded())

    def _find_tissue(self) -> dict[str, NDArray[np.generic]]:
        with progress.unheard():
            overview = read_overview(self.tiling)
            shares, ink = tissue_and_ink(overview)
        chosen, quality = (
            choose_tiles(shares, LEAST_TISSUE),
            Quality.of(overview, self._cut.microns),
        )
        return {
            "chosen": chosen,
            "inked": ~chosen & (shares + ink >= LEAST_TISSUE),
            "quality": np.array([quality.microns, quality.enlargement, quality.has_pens_colours]),
        }

    def _write(self, file: Path, content: bytes) -> None:
        with writing_to(self._folder):
            write_atomically(file, content, durable=False)


@functools.cache
def _version() -> str:
    return f"{code_digest(__name__)} {openslide.__library_version__}"
