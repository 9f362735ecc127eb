"""Finds the segmentation masks among a data set's paths, before its layout is read."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping

from histoline.common.errors import passing_over
from histoline.datasets.inventory import MASK, LeftOut
from histoline.datasets.storage import read_bytes
from histoline.imaging.decode import decode_picture
from histoline.imaging.masks import is_mask

WORD = re.compile(
    r"(?<![a-z])((bin|label)?masks?|ground[-_ ]?truths?|gt|seg(mentation)?s?|anno?(t|tation)?s?"
    r"|label(map)?s?|lbls?|targets?|binary|inst(ances?)?)(?![a-z])"
)
# What stands in an image's path where its mask's has such a word.
IMAGE_WORD = re.compile(r"(?<![a-z])(image|img|tile|patch(e)?|raw|rgb|original|input)s?(?![a-z])")
SAMPLED, PLAIN_COLOURS = 8, 8


def find_masks(locations: Mapping[str, str]) -> list[LeftOut]:
    """`locations` are by path. A name only raises the question. Pixels or a twin answer it."""
    by_word: dict[str | None, list[str]] = defaultdict(list)
    shared = len(posixpath.commonprefix([path.split("/")[:-1] for path in locations]))
    for path in locations:
        words = WORD.findall("/".join(path.lower().split("/")[shared:]))
        by_word[words[-1][0] if words else None].append(path)
    plain = set(map(_plain, by_word[None])) if len(by_word) > 1 else set()
    return [
        LeftOut(path=path, reason=MASK)
        for word, paths in by_word.items()
        if word and _are_masks({path: locations[path] for path in paths}, plain)
        for path in paths
    ]


def _are_masks(locations: dict[str, str], plain: set[str]) -> bool:
    if 2 * sum(_plain(path) in plain for path in locations) > len(locations):
        return True
    sample = list(locations.values())[:: max(1, len(locations) // SAMPLED)]
    # Not all: a mask may be saved in a way that is not recognised.
    return 4 * sum(map(_looks_like_a_mask, sample)) >= 3 * len(sample)


def _plain(path: str) -> str:
    """The same for an image and its mask."""
    text = IMAGE_WORD.sub("", WORD.sub("", posixpath.splitext(path)[0].lower()))
    return " ".join(re.findall(r"[^\W_]+", text))


def _looks_like_a_mask(location: str) -> bool:
    """With the name's word for it, any few colours will do."""
    with passing_over():
        rgb = decode_picture(read_bytes(location)).rgb
        return is_mask(rgb) or rgb.getcolors(PLAIN_COLOURS) is not None
    return False
