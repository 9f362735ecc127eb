"""Lists the images that a manifest names."""

import itertools
import posixpath
import re
import unicodedata
from collections.abc import Mapping

from histoline.components.data.inventory import Listing
from histoline.components.data.names import SPLIT_NAMES, read_magnification, read_name
from histoline.components.data.sheets import Rows, readings
from histoline.components.data.storage import as_stored, is_url, join
from histoline.imaging.errors import InputError
from histoline.imaging.files import IMAGE_SUFFIXES
from histoline.serving.spreadsheet import EXTERNAL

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
    "split": ["split", "set", "subset"],
}
ROWS_ABOVE_HEADER = 20
# What spreadsheets and R write for a missing value.
MISSING = {"", "NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null"}


def list_manifest(location: str, chosen: Mapping[str, str]) -> list[Listing]:
    """`chosen` gives the heading for any role whose column is not found by name."""
    try:
        headings, roles, rows = _find_table(location, chosen)
        names = _column_names(headings, roles)
        filled = [(number, cells) for number, cells in rows if any(cells)]
    except InputError as error:
        raise InputError(f"{location}: {error}") from error
    listings, problems = [], []
    for number, cells in filled:
        try:
            listings.append(_listing(posixpath.dirname(location), number, _by_name(names, cells)))
        except InputError as error:
            problems.append(f"row {number}: {error}")
    unique, repeats = _without_repeats(listings)
    if problems := problems + repeats + _unknown_patients(unique, "patient" in names):
        raise InputError.listing(f"{location} has rows that cannot be used:", problems)
    if not unique:
        raise InputError(f"{location} lists no images")
    origin = f"the column {roles['patient']!r}" if "patient" in roles else None
    return [image.changed(grouped_by=origin) for image in unique]


def column_name(heading: str) -> str:
    return re.sub(r"[\s_.-]+", "_", heading.strip().casefold()).strip("_")


def _find_table(location: str, chosen: Mapping[str, str]) -> tuple[list[str], dict[str, str], Rows]:
    """The headings, the heading of each role, and the rows below the header."""
    wanted = HEADINGS | {role: [re.escape(column_name(name))] for role, name in chosen.items()}
    tables = []
    for rows in readings(location):
        for _, cells in itertools.islice(rows, ROWS_ABOVE_HEADER + 1):
            headings = [column_name(cell) for cell in cells]
            roles = {
                role: heading
                for role, patterns in wanted.items()
                for heading in [h for p in patterns for h in headings if re.fullmatch(p, h)][:1]
            }
            if {"path", "label", *chosen} <= set(roles):
                tables.append((headings, roles, rows))
                break
    if len(tables) > 1:
        raise InputError("more than one sheet lists images. Put them on one")
    if not tables:
        needed = ", ".join(({"path": "path", "label": "label"} | dict(chosen)).values())
        raise InputError(
            f"no header row has the columns {needed}. Add one, or name yours, as in "
            "--set data.columns.label=grade"
        )
    return tables[0]


def _column_names(headings: list[str], roles: dict[str, str]) -> list[str]:
    if twice := next((each for each in headings if each and headings.count(each) > 1), None):
        raise InputError(f"two columns are headed {twice!r}")
    role_of = {heading: role for role, heading in roles.items()}
    # A further column must not take the name of a role, or of a built-in slice.
    taken = {*HEADINGS, "class", "group"}
    return [role_of.get(each) or each + "_column" * (each in taken) for each in headings]


def _by_name(names: list[str], cells: list[str]) -> dict[str, str]:
    if any(cells[len(names) :]):
        raise InputError("it has more cells than the header. Is a comma or semicolon unquoted?")
    # A note may run over several lines, but not over the next images' rows.
    later_lines = (line.lower() for cell in cells for line in cell.splitlines()[1:])
    if any(suffix in line for line in later_lines for suffix in IMAGE_SUFFIXES):
        raise InputError("a cell runs on over other images' rows. Is a quote left open?")
    pairs = zip(names, cells, strict=False)
    return {name: cell for name, cell in pairs if name and cell not in MISSING}


def _listing(folder: str, row: int, cells: dict[str, str]) -> Listing:
    for role in "path", "label":
        if role not in cells:
            raise InputError(f"it has no {role}")
    if re.search(r"[\0\r\n]", cells["path"] + cells["label"]):
        raise InputError("its path or label runs over several lines. Is a quote left open?")
    written = cells.pop("path").replace("\\", "/")
    path = written if is_url(written) else posixpath.normpath(written)
    cells = {name: " ".join(unicodedata.normalize("NFKC", v).split()) for name, v in cells.items()}
    split, magnification = cells.pop("split", None), cells.pop("magnification", None)
    if is_external := (split or "").lower() == EXTERNAL:
        split = "test"
    if split and split.lower() not in SPLIT_NAMES:
        raise InputError(f"the split {split!r} is not train, validation or test")
    if magnification and read_magnification(magnification) is None:
        raise InputError(f"the magnification {magnification!r} is not a whole number such as 40X")
    name = read_name(posixpath.basename(path))
    return Listing(
        path=path,
        location=as_stored(join(folder, path)),
        row=row,
        label=cells.pop("label"),
        split=SPLIT_NAMES[split.lower()] if split else None,
        is_external=is_external,
        group=cells.pop("patient", name.group),
        subtype=cells.pop("subtype", name.subtype),
        magnification=read_magnification(magnification) if magnification else name.magnification,
        source=name.source,
        columns=cells,
    )


def _without_repeats(listings: list[Listing]) -> tuple[list[Listing], list[str]]:
    """A row that is pasted twice counts once. Two rows that disagree are a problem."""

    def facts(image: Listing) -> tuple[object, ...]:
        return image.label.casefold(), image.group_key, image.split

    first_rows: dict[str, Listing] = {}
    problems = []
    for image in listings:
        first = first_rows.setdefault(image.location, image)
        if facts(first) != facts(image):
            problems.append(
                f"row {image.row}: row {first.row} gives {image.path} "
                "another label, patient or split"
            )
    return list(first_rows.values()), problems


def _unknown_patients(listings: list[Listing], has_column: bool) -> list[str]:
    """A gap may mean "as above", as merged cells do. Taking it for a new patient would leak."""
    listings = [image for image in listings if not image.is_external]
    if not (has_column and any(image.group for image in listings)):
        return []
    return [
        f"row {image.row}: it has no patient. Fill it in, with an id of its own if it is not known"
        for image in listings
        if image.group is None
    ]
