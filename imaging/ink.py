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


def has_ink_colour(*balanced: NDArray[np.floating]) -> Mask:
    """Of red, green and blue in 0..1, where 1 is the glass."""
    rgb = Image.merge("RGB", [Image.fromarray((255 * each).astype(np.uint8)) for each in balanced])
    turn, saturation, value = (np.asarray(b) / np.float32(255) for b in rgb.convert("HSV").split())
    is_stain = np.any([(low < 360 * turn) & (360 * turn < high) for low, high in STAIN_HUES], 0)
    is_black = (value < LEAST_VALUE) | (saturation < LEAST_SATURATION_FOR_DARKNESS * (1 - value))
    return ~is_stain | is_black | (saturation > MOST_SATURATION)


def find_ink(rgb: NDArray[np.uint8], like_ink: Mask) -> Mask:
    """A strong stroke takes its fringe with it, where JPEG leaves other hues and some grain."""
    smooth = like_ink & ~_is_grainy(rgb)
    is_strong = np.minimum(np.minimum(rgb[..., 0], rgb[..., 1]), rgb[..., 2]) < STRONG_LEVEL
    core = _filtered(np.minimum, smooth & is_strong, CORE_SIDE)
    return smooth | _filtered(np.maximum, core, CORE_SIDE + 2 * FRINGE) if core.any() else smooth


def _is_grainy(rgb: NDArray[np.uint8]) -> Mask:
    """Opening and closing leave a stroke's edge as it is, so that only finer detail counts."""
    summed = rgb[..., 0].astype(np.int16) + rgb[..., 1] + rgb[..., 2]
    closed = _filtered(np.minimum, _filtered(np.maximum, summed, GRAIN_SIDE), GRAIN_SIDE)
    opened = _filtered(np.maximum, _filtered(np.minimum, summed, GRAIN_SIDE), GRAIN_SIDE)
    is_grain = closed - opened > 3 * GRAIN_LEVELS
    return ndimage.uniform_filter(is_grain.astype(np.float32), GRAINY_WINDOW) > GRAINY_SHARE


def _filtered[Value: np.generic](
    extreme: np.ufunc, values: NDArray[Value], side: int
) -> NDArray[Value]:
    """SciPy's minimum or maximum filter, which for so small a window is several times slower."""
    for _ in range(2):
        spread = values.copy()
        for shift in range(1, side // 2 + 1):
            extreme(spread[shift:], values[:-shift], out=spread[shift:])
            extreme(spread[:-shift], values[shift:], out=spread[:-shift])
        values = np.ascontiguousarray(spread.T)
    return values
