"""Reads a manifest of images to classify. It needs only paths, and every cell stays as written."""

import posixpath
from dataclasses import dataclass

from histoline.common.errors import InputError
from histoline.datasets.inventory import Listing
from histoline.datasets.locating import locate
from histoline.datasets.manifest import cells_of, path_in, placed
from histoline.datasets.patients import kind_of
from histoline.datasets.tables import Table, read_manifest_table


@dataclass(frozen=True)
class Entry:
    """An image to classify."""

    path: str  # As the user knows it.
    location: str
    cells: dict[str, str]  # The rest of its row, by heading as written.


def list_entries(location: str, path_column: str | None = None) -> list[Entry]:
    """One for each row, or for each image of a row that names a folder."""
    try:
        chosen = {"path": path_column} if path_column else {}
        table = read_manifest_table(location, chosen, needs_labels=False)
    except InputError as error:
        raise InputError(f"{location}: {error}") from error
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
    return [
        Entry(image.path, image.location, _cells(rows[image.row or 0], carried))
        for image in located
    ]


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
