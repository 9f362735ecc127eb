"""Tells a segmentation mask from a picture of tissue."""

import numpy as np
from PIL import Image

FEW_COLOURS = 32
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
    has_black, is_painted = colours.max(axis=1).min() <= NEARLY_BLACK, not colours.min(axis=1).any()
    if len(colours) <= FEW_COLOURS:
        return bool(has_black or is_painted)
    return bool(has_black and (_is_black_and_white(counts, colours) or _is_flat(rgb)))


def is_empty_mask(rgb: Image.Image) -> bool:
    return rgb.getcolors(1) is not None and rgb.convert("L").getextrema()[0] in (
        *range(NEARLY_BLACK),
        255,
    )


def _is_black_and_white(counts: np.ndarray, colours: np.ndarray) -> bool:
    black, white = colours.max(axis=1) < SMEAR, colours.min(axis=1) > 255 - SMEAR
    return bool(2 * counts[~black & ~white].sum() < min(counts[black].sum(), counts[white].sum()))


def _is_flat(rgb: Image.Image) -> bool:
    """As where each nucleus has a number: whatever is not black is mostly like its neighbour."""
    levels = np.asarray(rgb).max(axis=2)
    is_marked = (levels[:, 1:] > 0) & (levels[:, 1:] < 255 - SMEAR)
    return bool((levels[:, 1:] == levels[:, :-1])[is_marked].sum() > 0.7 * is_marked.sum())
