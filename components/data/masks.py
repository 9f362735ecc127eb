"""Finds the segmentation masks among a data set's paths, before its layout is read."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping

from histoline.components.data.inventory import MASK, LeftOut
from histoline.components.data.storage import read_bytes
from histoline.imaging.decode import decode_picture
from histoline.imaging.errors import InputError
from histoline.imaging.masks import is_empty_mask, is_mask

SURE_WORDS = r"(bin|label)?masks?|ground[-_ ]?truths?|segmentations?|annotations?|label(map)?s?"
# A class may be called this too, so only the pixels can tell.
OTHER_WORDS = r"gt|segs?|anno?t?s?|lbls?|targets?|binary|inst(ances?)?"
WORD = re.compile(rf"(?<![a-z])({SURE_WORDS}|{OTHER_WORDS})(?![a-z])")
SAMPLED = 8


def find_masks(locations: Mapping[str, str]) -> list[LeftOut]:
    """`locations` are by path. A name only raises the question. Pixels or a twin answer it."""
    by_word: dict[str | None, list[str]] = defaultdict(list)
    shared = len(posixpath.commonprefix([path.split("/")[:-1] for path in locations]))
    for path in locations:
        words = WORD.findall("/".join(path.lower().split("/")[shared:]))
        by_word[words[-1][0] if words else None].append(path)
    stems = set(map(_stem, by_word[None])) if len(by_word) > 1 else set()
    return [
        LeftOut(path=path, reason=MASK)
        for word, paths in by_word.items()
        if word and _are_masks(word, {path: locations[path] for path in paths}, stems)
        for path in paths
    ]


def _are_masks(word: str, locations: dict[str, str], stems: set[str]) -> bool:
    twins = sum(_stem(path) in stems for path in locations)
    is_paired = bool(re.fullmatch(SURE_WORDS, word)) and 2 * twins > len(locations)
    if is_paired and "label" not in word:
        return True
    sample = list(locations.values())[:: max(1, len(locations) // SAMPLED)]
    # Not all: a mask may be saved in a way that is not recognised.
    return 4 * sum(_looks_like_a_mask(each, is_paired) for each in sample) >= 3 * len(sample)


def _stem(path: str) -> str:
    stem = posixpath.splitext(posixpath.basename(path))[0].lower()
    return WORD.sub("", stem).strip("-_. ")


def _looks_like_a_mask(location: str, if_unreadable: bool) -> bool:
    try:
        rgb = decode_picture(read_bytes(location)).rgb
    except InputError:
        return if_unreadable  # Such as numbered nuclei, in 16 or 32 bits.
    return is_mask(rgb) or is_empty_mask(rgb)
