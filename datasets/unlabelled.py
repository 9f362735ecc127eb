"""Reads a manifest of images to classify. It needs only paths, and every cell stays as written."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from histoline.common.errors import InputError, about
from histoline.datasets.inventory import Listing
from histoline.datasets.locating import locate
from histoline.datasets.manifest import cells_of, path_in, placed, tidied
from histoline.datasets.patients import (
    FOLDER,
    PATIENT,
    identify,
    join_patients,
    kind_of,
    require_pattern,
)
from histoline.datasets.tables import Chosen, Table, read_manifest_table


@dataclass(frozen=True)
class Entry:
    """An image to classify."""

    path: str  # As the user knows it.
    location: str
    cells: dict[str, str]  # The rest of its row, by heading as written.
    ids: tuple[tuple[str, str], ...] = ()  # Of its patient, as in a Listing.


def file_entries(files: Sequence[str], pattern: str | None = None) -> list[Entry]:
    """With whatever their names say about their patients."""
    listings = [Listing(path=file.replace(os.sep, "/"), location=file, label="") for file in files]
    found = identify(listings, FOLDER, pattern)[0] if files else []
    return [Entry(image.location, image.location, {}, image.ids) for image in found]


def patients_of(entries: Sequence[Entry], *, by_pattern: bool = False) -> list[str | None]:
    """Named and joined as in a run."""
    listings = [Listing(path=each.path, location="", label="", ids=each.ids) for each in entries]
    if by_pattern:
        require_pattern(listings)
    return [image.group for image in join_patients(listings)]


def list_entries(
    location: str, chosen: Chosen | None = None, pattern: str | None = None
) -> list[Entry]:
    """One for each row, or for each image of a row that names a folder."""
    chosen = chosen or {}
    with about(location):
        table = read_manifest_table(location, chosen, needs_labels=False)
    listings, problems = [], []
    for number, written in table.rows:
        try:
            listings.append(_listing(location, table, number, written))
        except InputError as error:
            problems.append(f"row {number}: {error}")
    located, unclear = locate(listings, location, are_slides=bool(kind_of(table.path[1:-1])))
    if problems := problems + unclear:
        raise InputError.listing(f"{location} has rows that cannot be used:", problems)
    if not located:
        raise InputError(f"{location} lists no images")
    carried, rows = _carried(table), dict(table.rows)
    kind = None if "patient" in chosen else kind_of(table.roles.get("patient", ""))
    images, _ = identify([_with_patient(i, table) for i in located], kind or PATIENT, pattern)
    return [Entry(i.path, i.location, _cells(rows[i.row or 0], carried), i.ids) for i in images]


def _listing(manifest: str, table: Table, row: int, written: list[str]) -> Listing:
    """With what helps to tell files of one name apart."""
    cells = cells_of(table, written)
    path = path_in(table, cells)
    return Listing(
        path=path,
        location=placed(posixpath.dirname(manifest), path),
        row=row,
        label=cells.get(table.roles.get("label", ""), ""),
        columns=cells,
    )


def _with_patient(image: Listing, table: Table) -> Listing:
    cells, own = tidied(image.columns), {*table.roles.values(), "path"}
    further = {heading: cell for heading, cell in cells.items() if heading not in own}
    return image.changed(group=cells.get(table.roles.get("patient", "")), columns=further)


def _carried(table: Table) -> dict[int, str]:
    """By position, each column that holds something, but for the one that is `path` already."""
    filled = {index for _, cells in table.rows for index, cell in enumerate(cells) if cell}
    return {
        index: heading or f"column_{index + 1}"
        for index, heading in enumerate(table.written)
        if (heading or index in filled)
        and not table.path == f"{{{heading.casefold()}}}" == "{path}"
    }


def _cells(row: list[str], headings: dict[int, str]) -> dict[str, str]:
    return {heading: row[index] if index < len(row) else "" for index, heading in headings.items()}
