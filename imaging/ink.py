"""Tells a marker pen's ink from stained tissue.

Colour alone cannot: haematoxylin may be as blue as a pen, and blood as red. But ink is smooth.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

type Mask = NDArray[np.bool_]

# In degrees: the purple to pink of H&E, and the brown of DAB. No other hue is taken on trust.
STAIN_HUES = (246, 338), (18, 42)
# No stain is this pure, this dark, or this grey for its darkness.
MOST_SATURATION, LEAST_VALUE, LEAST_SATURATION_FOR_DARKNESS = 0.78, 0.25, 0.3
# Tissue has specks and fibres under this many pixels wide, which stand out by this many levels.
GRAIN_SIDE, GRAIN_LEVELS = 7, 12
GRAINY_WINDOW, GRAINY_SHARE = 15, 0.4
STRONG_LEVEL, CORE_SIDE, FRINGE = 140, 5, 8


def has_ink_colour(balanced: NDArray[np.floating]) -> Mask:
    """Of RGB in 0..1, where 1 is the glass."""
    hsv = Image.fromarray((255 * balanced).astype(np.uint8)).convert("HSV")
    turn, saturation, value = np.asarray(hsv, np.float32).transpose(2, 0, 1) / 255
    is_stain = np.any([(low < 360 * turn) & (360 * turn < high) for low, high in STAIN_HUES], 0)
    is_black = (value < LEAST_VALUE) | (saturation < LEAST_SATURATION_FOR_DARKNESS * (1 - value))
    return ~is_stain | is_black | (saturation > MOST_SATURATION)


def find_ink(rgb: NDArray[np.uint8], like_ink: Mask) -> Mask:
    """A strong stroke takes its fringe with it, where JPEG leaves other hues and some grain."""
    smooth = like_ink & ~_is_grainy(rgb)
    core = ndimage.minimum_filter(smooth & (rgb.min(axis=2) < STRONG_LEVEL), CORE_SIDE)
    return smooth | ndimage.maximum_filter(core, CORE_SIDE + 2 * FRINGE)


def _is_grainy(rgb: NDArray[np.uint8]) -> Mask:
    """Opening and closing leave a stroke's edge as it is, so that only finer detail counts."""
    grey, size = rgb.mean(axis=2, dtype=np.float32), (GRAIN_SIDE, GRAIN_SIDE)
    grain = ndimage.grey_closing(grey, size) - ndimage.grey_opening(grey, size)
    share = ndimage.uniform_filter((grain > GRAIN_LEVELS).astype(np.float32), GRAINY_WINDOW)
    return share > GRAINY_SHARE
