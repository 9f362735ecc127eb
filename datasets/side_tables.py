"""Tables that lie beside a folder's images, and may hold their labels, patients or split."""

import contextlib
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from histoline.common.bucket_faults import RefusedError
from histoline.common.errors import InputError, passing_over
from histoline.common.locations import is_url, join
from histoline.datasets.cells import MISSING
from histoline.datasets.inventory import Listing, Survey
from histoline.datasets.levels import LABEL, as_setting
from histoline.datasets.locating import split_in_name, without_slide_suffix
from histoline.datasets.patients import join_patients, kind_of
from histoline.datasets.sheets import is_manifest
from histoline.datasets.split_columns import has_split
from histoline.datasets.storage import list_files, list_folders, list_image_paths, read_bytes
from histoline.datasets.tables import Table, fill, read_any_table
from histoline.imaging.slide_results import FIRST_COLUMNS, SLIDES_FILE

LIKE_A_LABEL = re.compile("label|class|diagnos|grade|tumou?r|cancer|target|malignan")
BY_FOLDERS = "To label whole folders, give a CSV file with the columns slide and label."
MOST_TABLES, MOST_CLASSES = 20, 20


def tables_in(folder: str) -> list[str]:
    names = (name for name in list_files(folder) if is_manifest(name))
    tables = [join(folder, name) for name in names if name[0] not in ".~"][:MOST_TABLES]
    return [table for table in tables if not _holds_answers(table)]


def _holds_answers(location: str) -> bool:
    """The table that `histoline slide` writes has slides, patients and labels too."""
    with passing_over():
        if posixpath.basename(location) == SLIDES_FILE:
            return read_bytes(location).startswith(f"{','.join(FIRST_COLUMNS)},p_".encode())
    return False


def advice_on_labels(root: str, otherwise: str = BY_FOLDERS) -> str:
    """For a folder that gives no classes: the command that reads them from a table."""
    paths = list_image_paths(root)
    for location, table in _readable([*tables_in(root), *_tables_beside(root)]):
        inside = posixpath.relpath(root, posixpath.dirname(location))
        settings = _settings(table, [posixpath.normpath(f"{inside}/{path}") for path in paths])
        if settings is not None:
            words = [word for setting in settings for word in ("--set", setting)]
            return (
                f"The labels seem to be in {posixpath.basename(location)}. To use them, give that "
                f"file in place of the folder: {shlex.join([location, *words])}"
            )
    return otherwise


def _tables_beside(root: str) -> list[str]:
    """Only for advice, so the folder above need not be open to the user."""
    with contextlib.suppress(RefusedError):
        if is_url(above := posixpath.dirname(root)) == is_url(root):
            return tables_in(above)
    return []


def only_manifest(root: str, read: Callable[[str], Survey]) -> Survey | None:
    """The one table in `root` that lists labelled images, if there is just one."""
    found = {}
    for location in tables_in(root):
        with passing_over():
            found[posixpath.basename(location)] = read(location)
    if len(found) > 1:
        raise InputError(f"{root} has no folders of classes. Give one of {', '.join(found)}.")
    for name, survey in found.items():
        return replace(survey, remarks=[f"The labels are from {name}.", *survey.remarks])
    return None


def require_nothing_ignored(root: str, survey: Survey) -> None:
    """A table may know the split, or the patients, better than the folders do."""
    levels = survey.levels if any(survey.levels) else [LABEL]
    images, by_folders = survey.images, f"or pass {as_setting(levels)} to go by the folders."
    others = set(list_folders(root)) - {image.path.partition("/")[0] for image in images}
    locations = [each for name in ["", *sorted(others)] for each in tables_in(join(root, name))]
    has_splits = any(image.split for image in images)
    lists = [each for each in locations if not has_splits and _lists_a_split(each, images)]
    if len(lists) > 1 or any("split" in posixpath.basename(each).lower() for each in lists):
        raise InputError(
            f"There seems to be a split in {' and '.join(map(posixpath.basename, lists))}, which "
            f"the folders in {root} do not have. Give one manifest with the columns path, label "
            f"and split; {by_folders}"
        )
    for location, table in _readable(locations):
        rows = _rows_of([image.path for image in images], table)
        gives = {
            "a split": rows and not has_splits and has_split(table),
            "patients": _joins_patients(images, rows),
            "classes": _divides_classes(images, rows, table),
        }
        if given := [name for name, is_given in gives.items() if is_given]:
            label = "" if "label" in table.roles else ", with a column `label`"
            raise InputError(
                f"{location} gives {' and '.join(given)} that the folders do not. Give that file "
                f"in place of the folder{label}; {by_folders}"
            )


def _readable(locations: list[str]) -> Iterator[tuple[str, Table]]:
    for location in locations:
        table = None
        with passing_over():
            table = read_any_table(location)
        if table and table.rows:
            yield location, table


def _lists_a_split(location: str, images: list[Listing]) -> bool:
    """By its name, and by naming some of the images or their folders. A log names none."""
    if not (split_in_name(location) or "split" in posixpath.basename(location).lower()):
        return False
    words = set(re.split(r"[\s,;\"/\\]+", read_bytes(location).decode(errors="replace")))
    return any(
        name in words and not name.isdecimal() and name != image.label
        for image in images
        for name in _names_of(image.path)
    )


def _names_of(path: str) -> list[str]:
    return [*map(without_slide_suffix, path.split("/")), PurePosixPath(path).stem, path]


def _cells(table: Table) -> list[dict[str, str]]:
    return [dict(zip(table.headings, cells, strict=False)) for _, cells in table.rows]


def _rows_of(paths: Sequence[str], table: Table) -> dict[str, dict[str, str]]:
    """By path, the row that names the file or its folder. Empty unless most have one."""
    rows = _cells(table)
    for heading in filter(lambda h: f"{{{h}}}" == table.path or kind_of(h), table.headings):
        cells = (posixpath.normpath(row.get(heading, "").replace("\\", "/")) for row in rows)
        by_name = dict(zip(map(without_slide_suffix, cells), rows, strict=True))
        found = {
            path: by_name[name]
            for path in paths
            for name in map(without_slide_suffix, _names_of(path))
            # Tile 3 is not patient 3.
            if name in by_name
            and not (kind_of(heading) and name.isdecimal() and f"/{name}/" not in f"/{path}")
        }
        if 2 * len(found) > len(paths):
            return found
    return {}


def _joins_patients(images: list[Listing], rows: dict[str, dict[str, str]]) -> bool:
    groups = defaultdict(set)
    for image in join_patients(images) if rows else []:
        for heading, value in rows.get(image.path, {}).items():
            if kind_of(heading) not in (None, "group") and value not in MISSING:
                groups[heading, value].add(image.group or f"/{image.path}")
    return any(len(each) > 1 for each in groups.values())


def _divides_classes(
    images: Sequence[Listing], rows: dict[str, dict[str, str]], table: Table
) -> bool:
    """A slide's diagnosis is not its tiles' class, so only a row for each file counts."""
    if "label" not in table.roles or kind_of(table.path_headings[0]):
        return False
    pairs = {
        (image.label, label.casefold())
        for image in images
        if (label := rows.get(image.path, {}).get(table.roles["label"], "")) not in MISSING
    }
    return len(pairs) > len({folder for folder, _ in pairs})


def _settings(table: Table, paths: list[str]) -> list[str] | None:
    """What the table needs to serve as a manifest. None if it is not about these images."""
    pattern = None if _rows_of(paths, table) else _path_pattern(table, paths)
    if pattern is None and not _rows_of(paths, table):
        return None
    settings = [f"data.columns.path=./{pattern}"] if pattern else []
    if "label" not in table.roles:
        spare = [
            h for h in table.headings if h and not kind_of(h) and f"{{{h}}}" not in str(pattern)
        ]
        few = [h for h in spare if 1 < len(set(table.column(h))) <= MOST_CLASSES]
        likely = list(filter(LIKE_A_LABEL.search, few)) or few * (len(few) == 1)
        settings += [f"data.columns.label={likely[0] if likely else 'COLUMN'}"]
    return settings


def _path_pattern(table: Table, paths: list[str]) -> str | None:
    """Reads `x_12` in a path as the column that starts with x, and checks that on the rows."""

    def placeholder(match: re.Match[str]) -> str:
        word = match[1].lower()
        heading = next((h for h in table.headings if h.partition("_")[0] == word), None)
        return f"{match[1]}{match[2]}{{{heading}}}" if heading else match[0]

    pattern, known = re.sub(r"([A-Za-z]+)([-_=]?)\d+", placeholder, paths[0]), set(paths)
    found = {path for row in _cells(table) if (path := fill(pattern, row)) in known}
    return pattern if len(found) > max(1, len(table.rows) / 2) else None
