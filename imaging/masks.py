"""Tells a segmentation mask from a picture of tissue."""

import numpy as np
from PIL import Image

FEW_COLOURS = 4
FLAT_SHARE = 0.8
NEARLY_BLACK = 16
# JPEG smears a mask's black and white this far.
SMEAR = 48


def is_mask(rgb: Image.Image) -> bool:
    """An empty mask is not recognised: it could be a tile that was never scanned."""
    counted = rgb.getcolors(256)
    if counted is None or len(counted) < 2:
        return False
    counts, colours = (np.array(each) for each in zip(*counted, strict=True))
    # Stained tissue and glass let some of every colour through. Painted labels do not.
    darkest, is_painted = colours.max(axis=1).min(), not colours.min(axis=1).any()
    if len(colours) <= FEW_COLOURS:
        return bool(is_painted or darkest <= NEARLY_BLACK)  # Classes may be numbered from 1.
    return bool(is_painted or not darkest) and (
        _is_black_and_white(counts, colours) or _is_flat(rgb)
    )


def _is_black_and_white(counts: np.ndarray, colours: np.ndarray) -> bool:
    black, white = colours.max(axis=1) < SMEAR, colours.min(axis=1) > 255 - SMEAR
    if 2 * counts[~black & ~white].sum() >= min(counts[black].sum(), counts[white].sum()):
        return False
    return bool(colours[white][counts[white].argmax()].min() >= 254)  # Glass is less white.


def _is_flat(rgb: Image.Image) -> bool:
    """As where each nucleus has a number: what is marked is mostly like its neighbour."""
    pixels = np.asarray(rgb)
    is_marked = pixels[:, 1:].any(axis=2) & (pixels[:, 1:].min(axis=2) < 255 - SMEAR)
    is_same = (pixels[:, 1:] == pixels[:, :-1]).all(axis=2)
    return bool(is_same[is_marked].sum() > FLAT_SHARE * is_marked.sum())
