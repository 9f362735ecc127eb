"""From the paths that `histoline slide` is given to its slides."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.common.bucket_paths import as_path, look_up, real_location
from histoline.common.errors import InputError
from histoline.common.locations import absolute, is_url
from histoline.datasets.sheets import is_manifest
from histoline.datasets.storage import is_file
from histoline.imaging.files import find_images
from histoline.imaging.slide_finding import find_slides, main_file, name_of
from histoline.imaging.slide_opening import may_be_a_slide
from histoline.imaging.slide_results import SLIDES_FILE
from histoline.serving.slides.record import Source

if TYPE_CHECKING:  # The readers of manifests and outlines are slow to import, and seldom needed.
    from histoline.datasets.manifest import Rows
    from histoline.datasets.slides.rows import SlideRow
    from histoline.datasets.tables import Chosen


@dataclass(frozen=True)
class Listed:
    source: Source
    microns: float | None = None  # Where its manifest gives a resolution.

    @property
    def file(self) -> Path:
        return as_path(self.source.file)


def list_slides(paths: Sequence[Path], columns: "Chosen") -> list[Listed]:
    """A slide that is named twice counts once, and by its manifest if it has one."""
    tables = [path for path in paths if is_manifest(path.name) and not path.is_dir()]
    if columns and not tables:
        raise InputError(f"data.columns.{min(columns)} does nothing without a manifest")
    found = [slide for table in tables for slide in _in_manifest(table, columns)]
    others = [path for path in paths if path not in tables]
    # A shell's * brings in what lies beside the slides.
    for path in (each for each in others if not (paths[1:] and _is_beside_a_slide(each))):
        found += _in_folder(path) if path.is_dir() else [_listed(path, main_file(path))]
    if not found:
        raise InputError(f"No whole slide was found in {', '.join(map(str, paths[:3]))}.")
    look_up(slide.file for slide in found)
    slides: dict[str, Listed] = {}
    for slide in found:
        slides.setdefault(real_location(slide.file), slide)
    return list(slides.values())


def _is_beside_a_slide(path: Path) -> bool:
    from histoline.datasets.outlines.reading import OUTLINE_SUFFIXES

    return path.suffix.lower() in OUTLINE_SUFFIXES or is_file(f"{path}.mrxs")


def _listed(name: Path, file: Path) -> Listed:
    return Listed(
        Source(name=str(name), file=str(file) if is_url(str(file)) else os.path.abspath(file))
    )


def _in_folder(folder: Path) -> list[Listed]:
    """A file that is too damaged to pass for a slide gets its row too."""
    slides = find_slides(images := find_images(folder)).slides
    known = set(slides.values())
    doubtful = (file for file in images if file not in known and may_be_a_slide(file))
    slides |= {name_of(file): main_file(file) for file in doubtful}
    if not (slides or (folder / SLIDES_FILE).exists()):  # A * may bring in earlier results too.
        advice = " For plain images, use `histoline predict`." * bool(images)
        raise InputError(f"{folder} holds no whole slides.{advice}")
    return [_listed(name, file) for name, file in sorted(slides.items())]


def _in_manifest(manifest: Path, columns: "Chosen") -> Iterator[Listed]:
    from histoline.datasets.manifest import read_rows
    from histoline.datasets.slides.manifests import slide_rows

    if not manifest.exists():
        raise InputError(f"{manifest} does not exist")
    rows = read_rows(absolute(str(manifest)), columns, needs_labels=False)
    slides, problems = slide_rows(rows)
    if problems:
        raise InputError.listing(f"{manifest} has rows that cannot be used:", problems)
    if not slides:
        raise InputError(f"{manifest} lists no slides")
    return (Listed(_source(slide, rows), slide.microns) for slide in slides)


def _source(slide: "SlideRow", rows: "Rows") -> Source:
    table = rows.table
    has_patient = table.path != f"{{{rows.patient_heading}}}"
    own = {table.path[1:-1], table.roles.get("label"), rows.patient_heading}
    further = {
        written: cell
        for heading, written in zip(table.headings, table.written, strict=False)
        if heading and heading not in own and (cell := rows.cell(slide, heading))
    }
    return Source(
        name=slide.path,
        file=slide.location,
        manifest=rows.location,
        patient=slide.group if has_patient else None,
        label=slide.label or None,
        annotations=slide.outlines,
        columns=further,
    )
