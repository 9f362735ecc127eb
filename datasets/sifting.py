"""Sets aside the images that can be read, but must not be learnt from or tested on."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from histoline.common.disjoint_sets import DisjointSets
from histoline.common.errors import InputError
from histoline.datasets.inspection import Inspected
from histoline.datasets.inventory import MASK, ImageRecord, LeftOut, Survey
from histoline.imaging.near_copies import THUMBNAIL_SIDE, find_near_copies

SMALLEST_IMAGE_SIDE = 32
# Where more of the images than this lack a patient, the data has no groups to speak of.
FEW_STRAYS = 0.25


@dataclass(frozen=True)
class Sifted:
    usable: list[ImageRecord]
    doubtful: list[ImageRecord]  # Their copies have other labels, but still join patients.
    left_out: list[LeftOut]
    carried: dict[str, Any] = field(default_factory=dict)  # From the survey to the Inventory.

    @property
    def has_bags(self) -> bool:
        return self.carried.get("label_level") == "group"


def sift(
    results: Sequence[Inspected | LeftOut], split_by: str, survey: Survey | None = None
) -> Sifted:
    left_out = [each for each in results if isinstance(each, LeftOut)]
    readable = sorted((r for r in results if isinstance(r, Inspected)), key=lambda r: r.image.path)
    for find in [_masks, _slivers, *[_strays] * (split_by == "group")]:
        left_out += (found := find(readable))
        paths = {each.path for each in found}
        readable = [each for each in readable if each.image.path not in paths]
    images = _identify_copies(readable)
    conflicts = _conflicting_labels(images)
    doubtful = {each.path for each in conflicts}
    return Sifted(
        [image for image in images if image.path not in doubtful],
        [image for image in images if image.path in doubtful],
        left_out + conflicts + (survey.left_out if survey else []),
        survey.carried() if survey else {},
    )


def _masks(inspected: list[Inspected]) -> list[LeftOut]:
    """Those that their names did not give away. Beside them, a black image is an empty one."""
    has_masks = any(each.is_mask for each in inspected)
    return [
        LeftOut(path=each.image.path, reason=MASK)
        for each in inspected
        if each.is_mask or (has_masks and each.is_black)
    ]


def _slivers(inspected: list[Inspected]) -> list[LeftOut]:
    """Tiling leaves them at a slide's edges."""
    small = [
        LeftOut(
            path=i.path, reason=f"{i.width}x{i.height}, under {SMALLEST_IMAGE_SIDE} pixels a side"
        )
        for i in (each.image for each in inspected)
        if min(i.width, i.height) < SMALLEST_IMAGE_SIDE
    ]
    if 2 * len(small) > len(inspected):
        heading = "Most of the images are too small to train on. Cut larger tiles:"
        raise InputError.listing(heading, list(map(str, small)))
    return small


def _strays(inspected: list[Inspected]) -> list[LeftOut]:
    """One could be a tested patient's, so it cannot be trained on either."""
    own = [each.image for each in inspected if not each.image.is_external]
    strays = [image for image in own if image.group is None]
    is_a_whole_class = (
        Counter(i.label for i in strays).items() & Counter(i.label for i in own).items()
    )
    if is_a_whole_class or len(strays) > FEW_STRAYS * len(own):
        return []
    return [LeftOut(path=image.path, reason="its patient is not known") for image in strays]


def _identify_copies(inspected: Sequence[Inspected]) -> list[ImageRecord]:
    """The images, with one `identity` for each set of near-identical ones."""
    thumbnails = {each.image.digest: each.thumbnail for each in inspected}
    digests = sorted(thumbnails)
    stacked = np.frombuffer(b"".join(thumbnails[digest] for digest in digests), np.uint8)
    copies = DisjointSets[str]()
    for first, second in find_near_copies(stacked.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)):
        copies.merge(digests[first], digests[second])
    images = (each.image for each in inspected)
    return [i.changed(identity=copies[i.digest]) if i.digest in copies else i for i in images]


def _conflicting_labels(images: Sequence[ImageRecord]) -> list[LeftOut]:
    """At least one label is wrong, and there is no telling which."""
    images = [image for image in images if image.identity]  # Any class may have bare glass.
    examples: dict[str | None, dict[str, str]] = defaultdict(dict)
    for image in images:
        examples[image.identity].setdefault(image.label, image.path)
    conflicts = []
    for image in images:
        paths = examples[image.identity]
        if other := next((label for label in paths if label != image.label), None):
            reason = f"labelled {image.label}, but its copy {paths[other]} is {other}"
            conflicts.append(LeftOut(path=image.path, reason=reason))
    return conflicts
