"""Lists the images that a manifest names."""

import functools
import posixpath
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, replace

from histoline.common.errors import InputError, about
from histoline.common.locations import is_url, join, tidy_url
from histoline.datasets.cells import EXTERNAL, FORMER_LABEL, MISSING
from histoline.datasets.inventory import Listing, Survey
from histoline.datasets.locating import exists, locate
from histoline.datasets.masks import find_masks
from histoline.datasets.names import read_name, read_split
from histoline.datasets.patients import PATIENT, identify, kind_of, without_patient
from histoline.datasets.split_columns import read_splits, splits_in_paths
from histoline.datasets.storage import as_stored
from histoline.datasets.tables import HEADINGS, Chosen, Table, fill, read_manifest_table
from histoline.imaging.files import IMAGE_SUFFIXES, is_image_path
from histoline.imaging.magnification import read_magnification


@dataclass(frozen=True)
class _Reader:
    folder: str
    table: Table
    roles: dict[str, str]
    further: dict[str, str]  # The other columns' names, by heading.
    classes: Collection[str]  # Those that are no blanks, though they are spelt like one.

    def listing(self, row: int, written: list[str], split: str) -> Listing:
        cells = cells_of(self.table, written, self.classes)
        path = path_in(self.table, cells)
        _require_one_line(cells.get(self.roles.get("label", ""), ""))
        cells = tidied(cells)
        role = {name: cells.get(heading) for name, heading in self.roles.items()}
        is_external, magnification = split.lower() == EXTERNAL, role.get("magnification")
        if split not in MISSING and not (is_external or read_split(split)):
            raise InputError(f"the split {split!r} is not train, validation or test")
        if magnification and read_magnification(magnification) is None:
            raise InputError(
                f"the magnification {magnification!r} is not a whole number such as 40X"
            )
        return Listing(
            path=path,
            location=placed(self.folder, path),
            row=row,
            label=role.get("label") or "",
            split="test" if is_external else read_split(split),
            is_external=is_external,
            group=role.get("patient"),
            grouped_by=f"the column {self.roles.get('patient')!r}",
            subtype=role.get("subtype"),
            magnification=read_magnification(magnification) if magnification else None,
            columns={name: cells[h] for h, name in self.further.items() if h in cells},
        )


@dataclass(frozen=True)
class Rows:
    """A manifest's rows, each read on its own. Any may lack a label, as a slide's can."""

    location: str
    table: Table
    chosen: Chosen
    patient_heading: str
    has_splits: bool
    listings: list[Listing]
    problems: list[str]

    @functools.cached_property
    def _written(self) -> dict[int, list[str]]:
        return dict(self.table.rows)

    def cell(self, listing: Listing, heading: str) -> str:
        """As it is written."""
        cells = zip(self.table.headings, self._written[listing.row or 0], strict=False)
        return dict(cells).get(heading, "")


def cells_of(table: Table, cells: list[str], classes: Collection[str] = ()) -> dict[str, str]:
    """By heading, without the blanks. An apostrophe in front makes NA a name."""
    if any(cells[len(table.headings) :]):
        raise InputError("it has more cells than the header. Is a comma or semicolon unquoted?")
    # A note may run over several lines, but not over the next images' rows.
    later_lines = (line.lower() for cell in cells for line in cell.splitlines()[1:])
    if any(suffix in line for line in later_lines for suffix in IMAGE_SUFFIXES):
        raise InputError("a cell runs on over other images' rows. Is a quote left open?")
    return {
        heading: cell[1:] if cell[0] == "'" and cell[1:] in MISSING - {""} else cell
        for heading, cell in zip(table.headings, cells, strict=False)
        if cell not in MISSING or (cell in classes and heading == table.roles.get("label"))
    }


def tidied(cells: dict[str, str]) -> dict[str, str]:
    return {h: " ".join(unicodedata.normalize("NFKC", v).split()) for h, v in cells.items()}


def path_in(table: Table, cells: dict[str, str]) -> str:
    if (path := fill(table.path, cells)) is None:
        raise InputError("it has no path")
    _require_one_line(path)
    return normalised(path)


def normalised(path: str) -> str:
    path = path.replace("\\", "/")
    return tidy_url(path) if is_url(path) else posixpath.normpath(path)


def placed(folder: str, path: str) -> str:
    return as_stored(join(folder, path))


def _require_one_line(cell: str) -> None:
    if re.search(r"[\0\r\n]", cell):
        raise InputError("its path or label runs over several lines. Is a quote left open?")


def read_rows(
    location: str, chosen: Chosen, known_classes: Collection[str] = (), *, needs_labels: bool = True
) -> Rows:
    """`chosen` gives the heading for any role whose column is not found by name."""
    with about(location):
        table = read_manifest_table(location, chosen, needs_labels=needs_labels)
        split_headings, splits = read_splits(table, chosen)
    reader = _reader(location, table, split_headings, known_classes)
    listings, problems = [], []
    for (number, cells), split in zip(table.rows, splits, strict=True):
        try:
            listings.append(reader.listing(number, cells, split))
        except InputError as error:
            problems.append(f"row {number}: {error}")
    located, unclear = locate(listings, location, are_slides=bool(kind_of(table.path[1:-1])))
    patient, has_splits = reader.roles.get("patient", ""), bool(split_headings)
    return Rows(location, table, chosen, patient, has_splits, located, problems + unclear)


def with_labels(rows: Rows) -> Rows:
    """Those that have none become problems."""
    heading = rows.table.roles["label"]
    cells = {each.row: rows.cell(each, heading) for each in rows.listings if not each.label}
    problems = [
        f"row {row}: it has no label" + f". If {cell} is a class, write '{cell}" * bool(cell)
        for row, cell in cells.items()
    ]
    labelled = [each for each in rows.listings if each.label]
    in_order = sorted(rows.problems + problems, key=lambda line: int(re.findall(r"\d+", line)[0]))
    return replace(rows, listings=labelled, problems=in_order)


def survey_rows(rows: Rows, pattern: str | None) -> Survey:
    location, located, chosen = rows.location, rows.listings, rows.chosen
    masks = find_masks({image.path: image.location for image in located})
    left_out = {mask.path for mask in masks}
    unique, repeats = _without_repeats([_named(i) for i in located if i.path not in left_out])
    kind = None if "patient" in chosen else kind_of(rows.patient_heading)
    images, remarks = identify(unique, kind or PATIENT, pattern)
    if problems := rows.problems + repeats + _unknown_patients(images):
        raise InputError.listing(f"{location} has rows that cannot be used:", problems)
    if not images:
        raise InputError(f"{location} lists no images")
    _require_files(location, rows.table, images)
    if not rows.has_splits and "split" not in chosen and (found := splits_in_paths(images)):
        images = [i.changed(split=split) for i, split in zip(images, found, strict=True)]
        remarks += ["The split is that of the folders in the manifest's paths."]
    return Survey(images, masks, remarks)


def _reader(
    location: str, table: Table, split_headings: list[str], known_classes: Collection[str]
) -> _Reader:
    roles = {r: h for r, h in table.roles.items() if r != "split" and h not in split_headings}
    # A slide that names its folder is still a slide.
    used = {
        "",
        *roles.values(),
        *(h for h in table.path_headings[:1] if table.path == f"{{{h}}}" and not kind_of(h)),
    }
    used |= {h for h in split_headings if kind_of(h) or h in ("split", "set", "subset")}
    # A further column must not take the name of a role, or of a built-in slice.
    taken = {*HEADINGS, "class", "group"}
    further = {h: h + "_column" * (h in taken) for h in table.headings if h not in used}
    # A review's manifest has a label in every row.
    classes = MISSING if FORMER_LABEL in table.headings else set(known_classes)
    return _Reader(posixpath.dirname(location), table, roles, further, classes - {""})


def _named(image: Listing) -> Listing:
    """With what the file's name adds."""
    name = read_name(posixpath.basename(image.path))
    return image.changed(
        subtype=image.subtype or name.subtype,
        magnification=name.magnification if image.magnification is None else image.magnification,
        source=name.source,
    )


def _require_files(location: str, table: Table, images: list[Listing]) -> None:
    if not any(is_image_path(posixpath.basename(i.path)) or exists(i.location) for i in images):
        raise InputError(
            f"{location}: no image or folder beside it is called {images[0].path}, or as any other "
            "row says. Say how a row gives its path, as in "
            f"--set 'data.columns.path=../tiles/{{{table.path_headings[0]}}}.png'."
        )


def _without_repeats(listings: list[Listing]) -> tuple[list[Listing], list[str]]:
    """A row that is pasted twice counts once. Two rows that disagree are a problem."""

    def facts(image: Listing) -> tuple[object, ...]:
        people = {n: v.casefold() for n, v in image.columns.items() if kind_of(n) == PATIENT}
        return image.label.casefold(), image.group_key, people, image.split

    first_rows: dict[str, Listing] = {}
    problems = []
    for image in listings:
        first = first_rows.setdefault(image.location, image)
        if first is not image and facts(first) != facts(image):
            problems.append(
                f"row {image.row}: row {first.row} gives {image.path} "
                "another label, patient or split"
            )
    return list(first_rows.values()), problems


def _unknown_patients(listings: list[Listing]) -> list[str]:
    """A gap may mean "as above", as merged cells do. Taking it for a new patient would leak."""
    rows = {image.row for image in without_patient([i for i in listings if not i.is_external])}
    return [
        f"row {row}: it has no patient. Fill it in, with an id of its own if it is not known"
        for row in sorted(filter(None, rows))
    ]
