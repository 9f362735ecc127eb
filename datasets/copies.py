"""Recognises the copies of an image, and sets aside those whose labels disagree."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from histoline.datasets.inspection import Inspected
from histoline.datasets.inventory import ImageRecord, LeftOut
from histoline.imaging.near_copies import THUMBNAIL_SIDE, find_near_copies


def identify_copies(inspected: Sequence[Inspected]) -> list[ImageRecord]:
    """The images, with one `identity` for each set of near-identical ones."""
    thumbnails = {each.image.digest: each.thumbnail for each in inspected}
    digests = sorted(thumbnails)
    stacked = np.frombuffer(b"".join(thumbnails[digest] for digest in digests), np.uint8)
    copies = DisjointSet()
    for pair in find_near_copies(stacked.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)):
        first, second = (digests[index] for index in pair)
        copies.add(first)
        copies.add(second)
        copies.merge(first, second)
    images = (each.image for each in inspected)
    return [i.changed(identity=copies[i.digest]) if i.digest in copies else i for i in images]


def conflicting_labels(images: Sequence[ImageRecord]) -> list[LeftOut]:
    """At least one label is wrong, and there is no telling which."""
    images = [image for image in images if image.identity]  # Any class may have bare glass.
    examples: dict[str, dict[str, str]] = defaultdict(dict)
    for image in images:
        examples[image.identity or image.digest].setdefault(image.label, image.path)
    return [
        LeftOut(path=image.path, reason=f"labelled {image.label}, but its copy {other} is {label}")
        for image in images
        for label, other in [
            each
            for each in examples[image.identity or image.digest].items()
            if each[0] != image.label
        ][:1]
    ]
