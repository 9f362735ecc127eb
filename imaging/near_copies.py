"""Finds images that are re-encoded, resized, flipped or turned copies of each other.

Each grey thumbnail is hashed in all 8 orientations, by the signs of its lowest frequencies. Only
images that agree on some band of those bits are compared, so the work grows with the number of
images, not of pairs. The comparison is of fine detail, which look-alikes do not share.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.fft import idctn
from scipy.ndimage import uniform_filter

type Thumbnails = NDArray[np.uint8]
type Hashes = NDArray[np.uint64]
type Indices = NDArray[np.int64]

THUMBNAIL_SIDE = 32
ORIENTATIONS = 8
# The very lowest follow the lighting, and so are alike in all of a microscope's images.
FREQUENCIES = [(u, v) for u in range(8) for v in range(8) if max(u, v) > 1]
BANDS = 24
MOST_DIFFERING_BITS = 12
# Enough to join any number of true copies, and a bound on the work that look-alikes can cause.
NEIGHBOURS_PER_BUCKET = 16
LEAST_CORRELATION = 0.85
# An image is background unless this share of its thumbnail stands out by this many grey levels.
DETAILED_SHARE, DETAIL_LEVELS = 0.15, 1.5
AT_ONCE = 4096


def find_near_copies(thumbnails: Thumbnails) -> list[tuple[int, int]]:
    """Pairs of rows of `thumbnails` [N, side, side] that join every set of copies."""
    if len(thumbnails) < 2:
        return []
    chunks = [thumbnails[start : start + AT_ONCE] for start in range(0, len(thumbnails), AT_ONCE)]
    (rows,) = np.nonzero(np.concatenate([_has_detail(chunk) for chunk in chunks]))
    hashes = np.concatenate([_hashes(chunk) for chunk in chunks])[rows]
    pairs = set()
    for orientation, firsts, seconds in _candidates(hashes):
        for start in range(0, len(firsts), AT_ONCE):
            first, second = (rows[each[start : start + AT_ONCE]] for each in (firsts, seconds))
            alike = _correlation(_oriented(thumbnails[first], orientation), thumbnails[second])
            found = np.sort([first, second], axis=0)[:, alike >= LEAST_CORRELATION]
            pairs |= set(zip(*found.tolist(), strict=True))
    return sorted(pairs)


def _oriented(images: Thumbnails, orientation: int) -> Thumbnails:
    return np.rot90(images[:, ::-1] if orientation >= 4 else images, orientation, axes=(1, 2))


def _detail(images: Thumbnails) -> NDArray[np.float32]:
    levels = images.astype(np.float32)
    return (levels - uniform_filter(levels, (1, 5, 5))).reshape(len(images), -1)


def _has_detail(images: Thumbnails) -> NDArray[np.bool_]:
    """Blank tiles match each other in lighting and dust, and would chain patients together."""
    return (np.abs(_detail(images)) > DETAIL_LEVELS).mean(axis=1) >= DETAILED_SHARE


def _hashes(images: Thumbnails) -> Hashes:
    impulses = np.zeros((len(FREQUENCIES), THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.float32)
    impulses[range(len(FREQUENCIES)), *zip(*FREQUENCIES, strict=True)] = 1
    waves = idctn(impulses, axes=(1, 2), norm="ortho").reshape(len(FREQUENCIES), -1).T
    bit_values = 2 ** np.arange(len(FREQUENCIES), dtype=np.uint64)
    signs = (_oriented(images, n).reshape(len(images), -1) @ waves > 0 for n in range(ORIENTATIONS))
    return np.stack([each @ bit_values for each in signs], axis=1)


def _candidates(hashes: Hashes) -> Iterator[tuple[int, Indices, Indices]]:
    """For each orientation, the pairs in which the first, so oriented, hashes like the second."""
    count, random = len(hashes), np.random.default_rng(0)
    # Bands widen with the data, so that chance puts a fixed few images in each bucket.
    width = max(12, math.ceil(math.log2(count + 1)) + 2)
    masks = [
        np.uint64(sum(1 << int(bit) for bit in random.choice(len(FREQUENCIES), width, False)))
        for _ in range(BANDS)
    ]
    for orientation in range(ORIENTATIONS):
        found = [_near_in_bucket(hashes[:, orientation], hashes[:, 0], mask) for mask in masks]
        yield orientation, *np.divmod(np.unique(np.concatenate(found)), max(count, 1))


def _near_in_bucket(asked: Hashes, stored: Hashes, mask: np.uint64) -> Indices:
    """Pairs, each packed into one number."""
    order = np.argsort(stored & mask, kind="stable")
    keys = (stored & mask)[order]
    starts = np.searchsorted(keys, asked & mask)
    sizes = np.minimum(np.searchsorted(keys, asked & mask, "right") - starts, NEIGHBOURS_PER_BUCKET)
    first = np.repeat(np.arange(len(asked)), sizes)
    second = order[starts[first] + np.arange(len(first)) - (np.cumsum(sizes) - sizes)[first]]
    is_near = np.bitwise_count(asked[first] ^ stored[second]) <= MOST_DIFFERING_BITS
    return (first * len(stored) + second)[is_near & (first != second)]


def _correlation(first: Thumbnails, second: Thumbnails) -> NDArray[np.floating]:
    one, other = _detail(first), _detail(second)
    # Squashed, one strong edge in common cannot outweigh all the other detail. As they are, a
    # scanner's faint pattern cannot outweigh a little tissue.
    squashed = (np.tanh(each / (2 * DETAIL_LEVELS)) for each in (one, other))
    return np.minimum(_cosine(*squashed), _cosine(one, other))


def _cosine(one: NDArray[np.floating], other: NDArray[np.floating]) -> NDArray[np.floating]:
    return (one * other).sum(axis=1) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)
