"""Finds the files of rows that give a bare id, or the folder of a slide's tiles."""

import functools
import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from histoline.common.bucket_paths import look_up
from histoline.common.errors import passing_over
from histoline.common.locations import is_url, join
from histoline.datasets.inventory import Listing
from histoline.datasets.masks import find_masks
from histoline.datasets.names import Split, read_split
from histoline.datasets.patients import kind_of
from histoline.datasets.storage import is_file, list_files, list_image_paths
from histoline.imaging.files import is_image_path
from histoline.imaging.slide_files import SLIDE_SUFFIXES


@dataclass
class Namesakes:
    """The files or folders of one name, each with the images that it stands for."""

    images: dict[str, list[str]] = field(default_factory=dict)
    below: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def add(self, place: str, image: str) -> None:
        self.images.setdefault(place, []).append(image)
        for folder in place.split("/")[:-1] or [""]:
            self.below[read_split(folder) or folder.casefold()].add(place)

    def likeliest(self, hints: list[str]) -> list[str]:
        """One, or two if there is no telling: the nearest, or that in the hints' folders."""
        hinted = sorted(filter(None, (self.below.get(hint.casefold()) for hint in hints)), key=len)
        places = self.below.get("") or (hinted and set.intersection(*hinted)) or self.images
        return sorted(itertools.islice(places, 2))


@dataclass(frozen=True)
class Index:
    files: dict[str, Namesakes]  # By name, and by stem.
    folders: dict[str, Namesakes]


def locate(rows: list[Listing], manifest: str, are_slides: bool) -> tuple[list[Listing], list[str]]:
    """The rows' images, and the rows that could mean several. Others are left as they are.

    Where the rows name slides, a slide's folder comes before a picture of that name.
    """
    look_up(row.location for row in rows if is_url(row.location) and _is_image(row.location))
    lost = [row for row in rows if not exists(row.location)]
    if len(lost) < len(rows):  # Then a name with its extension is just a missing file.
        lost = [row for row in lost if not is_image_path(posixpath.basename(row.path))]
    index_of, numbers = functools.cache(_index_of), {row.row for row in lost}
    own_split, expanded = split_in_name(manifest), set()
    images, problems = [], []
    for row in rows:
        found = _namesakes(row, index_of, are_slides) if row.row in numbers else None
        if found is None:
            images.append(row)
            continue
        ids = [value for heading, value in row.columns.items() if kind_of(heading)]
        hints = [row.label, row.split or own_split, row.group, *ids]
        place, *others = found.likeliest([hint for hint in hints if hint])
        if others:
            problems.append(
                f"row {row.row}: {row.path} could be {place} or {others[0]}. Say which, as in "
                "--set 'data.columns.path=FOLDER/{COLUMN}'"
            )
        elif (known := (row.location, place, *hints)) not in expanded:
            expanded.add(known)
            images += [_at(row, path, place, are_slides) for path in found.images[place]]
    return images, problems


def exists(location: str) -> bool:
    """A bucket is not asked about each bare id."""
    return (not is_url(location) or _is_image(location)) and is_file(location)


def _is_image(location: str) -> bool:
    return is_image_path(posixpath.basename(location))


def split_in_name(location: str) -> Split | None:
    splits = set(map(read_split, re.split("[-_. ]", posixpath.basename(location)))) - {None}
    return splits.pop() if len(splits) == 1 else None


def without_slide_suffix(name: str) -> str:
    stem, suffix = posixpath.splitext(name)
    return stem if suffix.lower() in SLIDE_SUFFIXES | {".tif", ".tiff"} else name


def _namesakes(
    row: Listing, index_of: Callable[[str, str | None], Index], are_slides: bool
) -> Namesakes | None:
    folder, name = posixpath.split(row.location)
    if "/" in row.path:  # A path is not searched for: it may lead anywhere.
        beside = index_of(folder, "").files.get(name)
        return beside or (index_of(folder, name).folders.get(name) if name.strip(".") else None)
    index = index_of(folder, None)
    both = index.files.get(name), index.folders.get(without_slide_suffix(name))
    return next(filter(None, reversed(both) if are_slides else both), None)


def _at(row: Listing, path: str, place: str, are_slides: bool) -> Listing:
    """The tiles of one row's folder belong together, whatever the column is called."""
    slide = {"slide": posixpath.join(posixpath.dirname(row.path), place)}
    return row.changed(
        path=posixpath.join(posixpath.dirname(row.path), path),
        location=join(posixpath.dirname(row.location), path),
        columns=row.columns if are_slides or place == path else slide | row.columns,
    )


def _index_of(folder: str, only: str | None) -> Index:
    """Of all that is below `folder`, or `only` of one subfolder, or with "" of its own files."""
    if only == "":
        paths = list(filter(is_image_path, list_files(folder)))
    else:
        inside = _tissue_in(join(folder, only) if only else folder)
        paths = [posixpath.join(only or "", path) for path in inside]
    index = Index(defaultdict(Namesakes), defaultdict(Namesakes))
    for path in paths:
        *folders, name = path.split("/")
        for known_as in {name, posixpath.splitext(name)[0]}:
            index.files[known_as].add(path, path)
        for depth, part in enumerate(folders, start=1):
            index.folders[without_slide_suffix(part)].add("/".join(folders[:depth]), path)
    return index


def _tissue_in(folder: str) -> list[str]:
    paths = []
    with passing_over():  # Each row then reports its own file.
        paths = list_image_paths(folder)
    masks = {mask.path for mask in find_masks({path: join(folder, path) for path in paths})}
    return [path for path in paths if path not in masks]
