"""Small summaries of how an image looks, for finding copies and drift."""

import numpy as np
from PIL import Image, ImageFilter, ImageStat

from histoline.imaging.near_copies import THUMBNAIL_SIDE

APPEARANCE = ("red", "green", "blue", "sharpness")
LAPLACIAN = ImageFilter.Kernel((3, 3), (0, 1, 0, 1, -4, 1, 0, 1, 0), scale=2, offset=128)


def appearance(rgb: Image.Image) -> dict[str, float]:
    """Each channel's mean, and the deviation of the Laplacian, in grey levels."""
    edges = np.asarray(rgb.convert("L").filter(LAPLACIAN))[1:-1, 1:-1]
    sharpness = 2 * ImageStat.Stat(Image.fromarray(edges)).stddev[0] if edges.size else 0
    figures = [*ImageStat.Stat(rgb).mean, sharpness]
    return {name: round(figure, 2) for name, figure in zip(APPEARANCE, figures, strict=True)}


def thumbnail(rgb: Image.Image, *, is_blank: bool) -> bytes:
    """Square whatever the image's shape, so that turning either turns the other."""
    side = THUMBNAIL_SIDE
    if is_blank:  # What pattern it has is the scanner's, and matches other patients' glass.
        return bytes(side * side)
    return rgb.convert("L").resize((side, side), Image.Resampling.BILINEAR).tobytes()
