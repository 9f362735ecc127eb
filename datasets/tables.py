"""Finds a manifest's header, and the role of each of its columns."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from histoline.common.errors import InputError
from histoline.datasets.patients import kind_of
from histoline.datasets.sheets import Rows, is_workbook, readings

NUMBER = "(_?(id|no|nr|num|number|code|ref|uid|#))?"
# The headings that each role goes by, as patterns, the likeliest first.
HEADINGS = {
    "path": ["path", "(file|image|img)_?path", "(file|image|img)_?(name|file)", "file", "image"],
    "label": ["label", "class", "diagnosis", "category"],
    "patient": [
        word + NUMBER for word in ("patient", "(subject|mrn|pid|pat|pt)", "case", "group", "slide")
    ],
    "magnification": ["magnification", "mag"],
    "subtype": ["subtype"],
    "split": ["split", "partition", "set", "subset"],
}
OUTLINE_HEADINGS = ["(annotation|outline)s?(_?(path|file(_?name)?))?"]
# Where no sheet has a column of paths, one of these may name the files.
FILE_IDS = ["(tile|patch|image|img|file)s?(_?(path|file|file_?name|name|id))?", "(uu)?id|name"]
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
ROWS_ABOVE_HEADER = 20

type Chosen = Mapping[str, str | None]


@dataclass(frozen=True)
class Table:
    headings: list[str]
    roles: dict[str, str]  # The heading of each role but the path.
    path: str  # How a row gives its path, such as `tiles/{id}.png`.
    rows: list[tuple[int, list[str]]]
    written: Sequence[str] = ()  # The headings as the file has them.

    @property
    def path_headings(self) -> list[str]:
        return list(map(column_name, PLACEHOLDER.findall(self.path)))

    def column(self, heading: str) -> list[str]:
        index = self.headings.index(heading)
        return [cells[index] if index < len(cells) else "" for _, cells in self.rows]


def column_name(heading: str) -> str:
    return re.sub(r"[\s_.-]+", "_", heading.strip().casefold()).strip("_")


def fill(path: str, cells: Mapping[str, str]) -> str | None:
    """None where one of the cells is blank."""
    try:
        return PLACEHOLDER.sub(lambda match: cells[column_name(match[1])], path)
    except KeyError:
        return None


def read_manifest_table(location: str, chosen: Chosen, *, needs_labels: bool = True) -> Table:
    """`chosen` gives the heading for any role whose column is not found by name, or None."""
    named = {role: name for role, name in chosen.items() if name}
    named = ({"label": "label"} if needs_labels else {}) | named
    for by_id in False, True:
        tables = [
            replace(header, rows=_filled(rows))
            for rows in readings(location)
            for header in itertools.islice(_headers(rows, chosen, set(named), by_id), 1)
        ]
        if len(tables) > 1 and is_workbook(location):  # One column is read by every delimiter.
            raise InputError("more than one sheet lists images. Put them on one")
        if tables:
            headings = tables[0].headings
            if twice := next((each for each in headings if each and headings.count(each) > 1), 0):
                raise InputError(f"two columns are headed {twice!r}")
            return tables[0] if "path" in chosen else _by_slide_if_serial(tables[0])
    needed = ", ".join(({"path": "path"} | named).values())
    raise InputError(
        f"no header row has the column{'s' * needs_labels} {needed}. Add one, or name yours, as in "
        f"--set data.columns.{'label=grade' if needs_labels else 'path=picture'}"
    )


def read_any_table(location: str) -> Table | None:
    """The first with a column of files, patients or slides, whatever else it has or lacks."""
    for rows in readings(location):
        for headings, _ in _headings(rows):
            if len(headings) > 1 and (path := _path_of(headings, by_id=True)):
                return _by_slide_if_serial(
                    Table(headings, _roles(headings, {}), path, _filled(rows))
                )
    return None


def _by_slide_if_serial(table: Table) -> Table:
    """Where each row is another slide, `id` only numbers the rows."""
    slides = [heading for heading in table.headings if kind_of(heading) == "slide"]
    if table.path == "{id}" and slides and len(set(table.column(slides[0]))) == len(table.rows):
        return replace(table, path=f"{{{slides[0]}}}")
    return table


def _headers(rows: Rows, chosen: Chosen, wanted: set[str], by_id: bool) -> Iterator[Table]:
    """Tables with no rows yet."""
    given = chosen.get("path")
    pattern = given if given is None or PLACEHOLDER.search(given) else f"{{{given}}}"
    for headings, written in _headings(rows):
        roles, path = _roles(headings, chosen), pattern or _path_of(headings, by_id=by_id)
        has_roles = wanted <= {"path", *roles}
        if path and has_roles and fill(path, dict.fromkeys(headings, "")) is not None:
            yield Table(headings, roles, path, [], written)


def _headings(rows: Rows) -> Iterator[tuple[list[str], list[str]]]:
    """Each row that could be the header: as names, and as written."""
    top = itertools.islice(rows, ROWS_ABOVE_HEADER + 1)
    return ((list(map(column_name, cells)), cells) for _, cells in top)


def _filled(rows: Rows) -> list[tuple[int, list[str]]]:
    return [(number, cells) for number, cells in rows if any(cells)]


def _roles(headings: list[str], chosen: Chosen) -> dict[str, str]:
    wanted = HEADINGS | {r: [re.escape(column_name(n))] if n else [] for r, n in chosen.items()}
    found = {role: first_heading(wanted[role], headings) for role in wanted if role != "path"}
    return {role: heading for role, heading in found.items() if heading}


def _path_of(headings: list[str], *, by_id: bool) -> str | None:
    """A slide or patient stands for the folder of that name."""
    ids = sorted(filter(kind_of, headings), key=lambda heading: kind_of(heading) != "slide")
    heading = first_heading(HEADINGS["path"] + FILE_IDS * by_id, headings) or (
        by_id and ids and ids[0]
    )
    return f"{{{heading}}}" if heading else None


def first_heading(patterns: list[str], headings: list[str]) -> str | None:
    return next((h for pattern in patterns for h in headings if re.fullmatch(pattern, h)), None)
