"""Finds the files of rows that give a bare id, or the folder of a slide's tiles."""

import functools
import os
import posixpath
import re
from collections import defaultdict

from histoline.components.data.inventory import Listing
from histoline.components.data.masks import find_masks
from histoline.components.data.names import Split, read_split
from histoline.components.data.storage import is_url, join, list_files, list_image_paths
from histoline.imaging.errors import InputError
from histoline.imaging.files import is_image_path

# By name: each file or folder of that name, with the images that it stands for.
type Index = dict[str, dict[str, list[str]]]


def locate(rows: list[Listing], manifest: str) -> tuple[list[Listing], list[str]]:
    """The rows' images, and the rows that could mean several. Others are left as they are."""
    lost = [row for row in rows if not exists(row.location)]
    if len(lost) < len(rows):  # Then a name with its extension is just a missing file.
        lost = [row for row in lost if not is_image_path(posixpath.basename(row.path))]
    below, beside = functools.cache(_index_below), functools.cache(_index_beside)
    numbers = {row.row for row in lost}
    words = re.split("[-_. ]", posixpath.basename(manifest))
    own_split = next(filter(None, map(read_split, words)), None)
    images, problems = [], []
    for row in rows:
        folder, name = posixpath.split(row.location)
        found = {}
        if row.row in numbers and "/" not in row.path:
            found = below(folder).get(name, {})
        elif row.row in numbers:  # A path is not searched for: it may lead anywhere.
            found = beside(folder).get(name) or _as_folder(row.location)
        places = _likeliest(list(found), row.label, row.split or own_split)
        if len(places) > 1:
            problems.append(
                f"row {row.row}: {row.path} could be {places[0]} or {places[1]}. Say which, as in "
                "--set 'data.columns.path=FOLDER/{COLUMN}.png'"
            )
        inside = found[places[0]] if places else []
        images += [_at(row, path) for path in inside] or [row]
    return images, problems


def _at(row: Listing, path: str) -> Listing:
    return row.changed(
        path=posixpath.join(posixpath.dirname(row.path), path),
        location=join(posixpath.dirname(row.location), path),
    )


def exists(location: str) -> bool:
    """A store is not asked about each file."""
    return (
        is_image_path(posixpath.basename(location))
        if is_url(location)
        else os.path.isfile(location)
    )


def _tissue_in(folder: str) -> list[str]:
    try:
        paths = list_image_paths(folder)
    except InputError:
        return []  # Each row then reports its own file.
    masks = {mask.path for mask in find_masks({path: join(folder, path) for path in paths})}
    return [path for path in paths if path not in masks]


def _as_folder(location: str) -> dict[str, list[str]]:
    name = posixpath.basename(location)
    paths = _tissue_in(location) if name.strip(".") else []
    return {name: [f"{name}/{path}" for path in paths]} if paths else {}


def _index_beside(folder: str) -> Index:
    return _index(list(filter(is_image_path, list_files(folder))))


def _index_below(folder: str) -> Index:
    return _index(_tissue_in(folder))


def _index(paths: list[str]) -> Index:
    index: Index = defaultdict(lambda: defaultdict(list))
    for path in paths:
        parts = path.split("/")
        index[posixpath.splitext(parts[-1])[0]][path] = [path]
        index[parts[-1]][path] = [path]
        for depth, part in enumerate(parts[:-1], start=1):
            index[part]["/".join(parts[:depth])].append(path)
    return index


def _likeliest(places: list[str], label: str, split: Split | None) -> list[str]:
    """Beside the manifest; else in the folder of the row's class, or of its split."""

    def likelihood(place: str) -> tuple[bool, bool, bool]:
        folders = place.split("/")[:-1]
        in_split = split is not None and split in map(read_split, folders)
        return not folders, label.casefold() in map(str.casefold, folders), in_split

    best = max(map(likelihood, places), default=None)
    return [place for place in places if likelihood(place) == best]
