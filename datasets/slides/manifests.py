"""Reads the rows of a manifest of slides: their outlines, diagnoses and verdicts."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from histoline.common.bucket_paths import as_path
from histoline.common.errors import InputError
from histoline.datasets.cells import FORMER_LABEL
from histoline.datasets.inventory import Listing, Survey
from histoline.datasets.manifest import Rows, normalised, placed, survey_rows
from histoline.datasets.outlines.reading import OUTLINE_SUFFIXES
from histoline.datasets.slides.beside import with_outlines
from histoline.datasets.slides.rows import SlideRow, Verdict
from histoline.datasets.tables import OUTLINE_HEADINGS, first_heading
from histoline.imaging.slide_finding import PLAIN_SUFFIXES, SAMPLED, find_slides, main_file, name_of

BOX = "x", "y", "width", "height"
RESOLUTION_HEADINGS = ["mpp", "microns_per_pixel"]


def lists_slides(rows: Rows) -> bool:
    """Outlines stand in for a label, or most of the files are slides."""
    heading = first_heading(OUTLINE_HEADINGS, rows.table.headings)
    if heading and any(heading in each.columns and not each.label for each in rows.listings):
        cells = (cell.lower() for cell in rows.table.column(heading))
        if any(cell.endswith(OUTLINE_SUFFIXES) for cell in cells):
            return True
    files = list(dict.fromkeys(each.location for each in rows.listings))
    return find_slides(list(map(as_path, files[:: max(1, len(files) // SAMPLED)]))).are_most


def slide_rows(rows: Rows) -> tuple[list[SlideRow], list[str]]:
    """The slides with their verdicts, and what is wrong with any row."""
    problems = list(rows.problems)
    slides = _with_verdicts(list(_read_rows(rows, posixpath.dirname(rows.location), problems)))
    return slides, problems + _disagreements(slides)


def list_slide_manifest(rows: Rows, pattern: str | None) -> Survey:
    headings, folder = rows.table.headings, posixpath.dirname(rows.location)
    slides, problems = slide_rows(rows)
    problems += _plain_images(slides)
    survey = survey_rows(replace(rows, listings=list(slides), problems=problems), pattern)
    if "label" in rows.table.roles or first_heading(OUTLINE_HEADINGS, headings):
        return survey
    return with_outlines(folder, survey)


def _read_rows(rows: Rows, folder: str, problems: list[str]) -> Iterator[SlideRow]:
    headings = rows.table.headings
    outlines = first_heading(OUTLINE_HEADINGS, headings)
    resolution = first_heading(RESOLUTION_HEADINGS, headings)
    has_boxes, seen = set(BOX) <= set(headings), set()
    for listing in map(_as_one_slide, rows.listings):
        if (listing.row, listing.location) in seen:
            continue  # A row that names a DICOM folder has been read as each of its files.
        seen.add((listing.row, listing.location))
        # Without the `slide` that a folder's files are given.
        cells = {k: v for k, v in listing.columns.items() if k != "slide" or k in headings}
        box = [cells.pop(name, None) for name in BOX] if has_boxes else []
        file = cells.pop(outlines or "", None) and rows.cell(listing, str(outlines))
        try:
            yield SlideRow.of(
                listing,
                columns=cells,
                outlines=file and placed(folder, normalised(file)),
                microns=_microns(cells.get(resolution or "")),
                verdicts=[_verdict(listing, box)] if any(box[:2]) else [],
            )
        except InputError as error:
            problems.append(f"row {listing.row}: {error}")


def _as_one_slide(listing: Listing) -> Listing:
    file = as_path(listing.location)
    if file.suffix.lower() != ".dcm":
        return listing
    main, folder = main_file(file), posixpath.dirname(listing.path)
    path = folder if folder and name_of(file) != main else posixpath.join(folder, main.name)
    return listing.changed(path=path, location=str(main))


def _microns(cell: str | None) -> float | None:
    if cell is not None and not _number(cell) > 0:
        raise InputError(f"the resolution {cell!r} is not microns per pixel, such as 0.25")
    return None if cell is None else _number(cell)


def _number(cell: str | None) -> float:
    """NaN where there is none."""
    try:
        number = float(str(cell).replace(",", "."))
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def _verdict(listing: Listing, cells: list[str | None]) -> Verdict:
    x, y, width, height = map(_number, cells)
    if not (x >= 0 and y >= 0 and width >= 1 and height >= 1):
        raise InputError("a rectangle needs x, y, width and height, in full-size pixels")
    if not listing.label:
        raise InputError("its rectangle has no label")
    return Verdict(
        box=(round(x), round(y), round(width), round(height)),
        label=listing.label,
        row=listing.row,
        former=listing.columns.get(FORMER_LABEL),
    )


def _with_verdicts(rows: list[SlideRow]) -> list[SlideRow]:
    """A slide that has only verdicts takes its other cells from the first of them."""
    verdicts: dict[str, list[Verdict]] = defaultdict(list)
    slides = [row for row in rows if not row.verdicts]
    listed = {slide.location for slide in slides}
    for row in rows:
        verdicts[row.location] += row.verdicts
        if row.location not in listed:
            listed.add(row.location)
            slides.append(row.changed(label=""))
    return [slide.changed(verdicts=tuple(verdicts[slide.location])) for slide in slides]


def _disagreements(slides: list[SlideRow]) -> list[str]:
    first = {slide.location: slide for slide in reversed(slides)}
    return [
        f"row {slide.row}: row {other.row} gives {slide.path} other outlines or another resolution"
        for slide in slides
        if (other := first[slide.location]).outlines != slide.outlines
        or other.microns != slide.microns
    ]


def _plain_images(slides: list[SlideRow]) -> list[str]:
    return [
        f"row {slide.row}: {slide.path} is a plain image, among slides. List tiles on their own"
        for slide in slides
        if Path(slide.location).suffix.lower() in PLAIN_SUFFIXES
    ]
