"""Tells an image of bare glass, with the scanner's shading, stripes and dust, from tissue."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageStat
from scipy import ndimage

SIDE = 64
# In levels. Glass has the lamp's tint at most, and the scanner's pattern is faint and grey.
MOST_TINT, FAINT_SHADE, FAINT_COLOUR = 40, 14, 4
# Dust is mostly grey too, so more of an image may stand out in shade than in colour.
DUSTY_SHARE, STAINED_SHARE = 0.1, 0.02
# Dust is specks. A fat cell's wall covers as little of an image, but runs on.
LONGEST_SPECK = SIDE // 5


def is_blank(rgb: Image.Image) -> bool:
    if rgb.getcolors(maxcolors=1):
        return True
    small = rgb.resize((SIDE, SIDE), Image.Resampling.BILINEAR).convert("RGB")
    if np.ptp(ImageStat.Stat(small).mean) > MOST_TINT:
        return False
    red, green, blue = _detail(small).transpose(2, 0, 1)
    shade = (red + green + blue) / 3
    stained = np.abs(ndimage.uniform_filter((red + blue) / 2 - green, 3)) > FAINT_COLOUR
    if stained.mean() > STAINED_SHARE or (np.abs(shade) > FAINT_SHADE).mean() > DUSTY_SHARE:
        return False
    marks, _ = ndimage.label(stained | (shade < -FAINT_SHADE), np.ones((3, 3)))
    sides = (side.stop - side.start for box in ndimage.find_objects(marks) for side in box)
    return max(sides, default=0) <= LONGEST_SPECK


def _detail(small: Image.Image) -> NDArray[np.float32]:
    detail = np.asarray(small, np.float32) - np.asarray(small.filter(ImageFilter.BoxBlur(4)))
    for axis in 0, 1:  # A scanner's stripes run along the rows or the columns.
        # The median. On so few values, `np.median` takes several times as long as a sort.
        middle = np.sort(detail, axis).take((SIDE // 2 - 1, SIDE // 2), axis)
        detail -= middle.mean(axis, keepdims=True)
    return detail
