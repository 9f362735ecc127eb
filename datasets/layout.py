"""Recognises how a data folder is laid out, and labels its images, from their paths alone."""

import itertools
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from histoline.common.errors import InputError
from histoline.common.locations import join
from histoline.datasets.inventory import Listing, Split, Survey
from histoline.datasets.levels import (
    IGNORED,
    PATIENT,
    FoldersAreSlidesError,
    NoClassesError,
    further_levels,
    guess_levels,
    odd_ones_out,
)
from histoline.datasets.masks import find_masks
from histoline.datasets.names import read_name, read_split
from histoline.datasets.patients import FOLDER, identify
from histoline.imaging.files import FORMATS
from histoline.imaging.magnification import read_magnification

# Folders with no `x` in their names are magnifications only where all on their level are these.
BARE_MAGNIFICATIONS = {"10", "20", "40", "60", "100", "200", "400", "1000"}
BREAKHIS_TREE = re.compile(
    r"/(?P<label>benign|malignant)/SOB/(?P<subtype>[^/]+)/(?P<patient>SOB_[^/]+)/", re.IGNORECASE
)


@dataclass
class _Folders:
    """The folders on an image's path, sorted by what they mean."""

    split: Split | None
    magnification: int | None
    others: list[str]


def read_layout(
    root: str,
    locations: Mapping[str, str],
    levels: Sequence[str] = (),
    pattern: str | None = None,
    *,
    needs_labels: bool = True,
) -> Survey:
    """`locations` are by path. `levels` says what the folders on each level are: `label`,
    `patient` or any other name."""
    if not (paths := list(locations)):
        raise InputError(f"{root} holds no {FORMATS} images")
    if unreadable := [ascii(path) for path in paths if re.search("[\ud800-\udfff]", path)]:
        raise InputError.listing("These names are not valid UTF-8. Rename them:", unreadable)
    masks = find_masks(locations)
    paths = sorted(set(paths) - {mask.path for mask in masks})
    if not paths:
        raise InputError(f"{root} holds only masks. Give the folder of the tissue's images.")
    folders = [_read_folders(path) for path in paths]
    _take_split_words(folders)
    _take_bare_magnifications(folders)
    _drop_wrappers(folders, keeping=len(levels))
    _check_splits(root, paths, folders)
    try:
        read_as = _levels_of(root, paths, folders, levels)
    except FoldersAreSlidesError as error:
        if needs_labels:
            raise
        read_as = list(error.levels)
    pairs = zip(paths, folders, strict=True)
    listings = [_listing(path, locations[path], own, read_as) for path, own in pairs]
    if needs_labels:
        _check_classes(root, listings)
    if PATIENT not in levels and (odd := odd_ones_out({i.group for i in listings if i.group})):
        listings = [i.changed(group=None) if i.group in odd else i for i in listings]
    images, remarks = identify(listings, PATIENT if PATIENT in levels else FOLDER, pattern)
    return Survey(images, masks, remarks, read_as)


def _read_folders(path: str) -> _Folders:
    folders = _Folders(None, None, [])
    for part in path.split("/")[:-1]:
        name = unicodedata.normalize("NFC", part).strip()
        if split := read_split(name):
            folders.split = split
        elif re.search("[xX\u00d7]", name) and (magnification := read_magnification(name)):
            folders.magnification = magnification
        else:
            folders.others.append(name)
    return folders


def _levels(folders: list[_Folders]) -> list[set[str]]:
    return [set(names) for names in zip(*(each.others for each in folders), strict=False)]


def _take_split_words(folders: list[_Folders]) -> None:
    """From a level of names such as `train_benign` and `test_benign`."""
    for depth, names in enumerate(_levels(folders)):
        parted = {name: _parted(name) for name in names}
        splits = {split for split, _ in parted.values()}
        if None not in splits and splits > {"train"} and not any(each.split for each in folders):
            for each in folders:
                each.split, each.others[depth] = parted[each.others[depth]]


def _parted(name: str) -> tuple[Split | None, str]:
    words = re.split("[-_ ]", name)
    split = next(filter(None, map(read_split, words)), None)
    return split, "_".join(word for word in words if not read_split(word))


def _take_bare_magnifications(folders: list[_Folders]) -> None:
    levels = _levels(folders)
    for depth, names in reversed(list(enumerate(levels))):
        has_classes_elsewhere = any(len(other) > 1 for other in levels if other is not names)
        if names <= BARE_MAGNIFICATIONS and has_classes_elsewhere:
            for each in folders:
                each.magnification = int(each.others.pop(depth))
            return


def _drop_wrappers(folders: list[_Folders], keeping: int) -> None:
    """Such as the folder that an archive unpacks to."""
    wrappers = len(list(itertools.takewhile(lambda names: len(names) == 1, _levels(folders))))
    if all(len(each.others) == wrappers for each in folders):
        wrappers = max(0, wrappers - 1)  # The innermost is the only class.
    wrappers = min(wrappers, max(0, len(_levels(folders)) - keeping))
    only_train = all(each.split == "train" for each in folders)
    for each in folders:
        del each.others[:wrappers]
        each.split = None if only_train else each.split


def _levels_of(
    root: str, paths: list[str], folders: list[_Folders], named: Sequence[str]
) -> list[str]:
    chains = Counter(tuple(each.others) for each in folders)
    if any(BREAKHIS_TREE.search(join(root, path)) for path in paths):
        return list(named) or ["label"]
    return further_levels(chains, named) if named else guess_levels(root, chains)


def _listing(path: str, location: str, folders: _Folders, levels: Sequence[str]) -> Listing:
    name = read_name(posixpath.basename(path))
    named = dict(zip(levels, folders.others, strict=False))
    named.pop(IGNORED, None)
    if in_tree := BREAKHIS_TREE.search(location):
        named = {"label": in_tree["label"].lower(), "subtype": in_tree["subtype"]}
    patient = named.pop(PATIENT, None)
    return Listing(
        path=path,
        location=location,
        label=named.pop("label", ""),
        split=folders.split,
        group=patient,
        grouped_by="the folders",
        subtype=named.pop("subtype", name.subtype),
        magnification=folders.magnification or name.magnification,
        source=(read_name(in_tree["patient"]) if in_tree else name).source,
        columns=named,
    )


def _check_splits(root: str, paths: list[str], folders: list[_Folders]) -> None:
    strays = [path for path, each in zip(paths, folders, strict=True) if each.split is None]
    if 0 < len(strays) < len(paths):
        raise InputError.listing(f"{root} has split folders, but these are in none:", strays)


def _check_classes(root: str, listings: list[Listing]) -> None:
    loose = [image.path for image in listings if not image.label]
    if len(loose) == len(listings):
        raise NoClassesError(
            f"{root} holds one class only. Give the folder that has a subfolder for each class."
        )
    if loose:
        raise InputError.listing(f"These images in {root} are in no class's folder:", loose)
