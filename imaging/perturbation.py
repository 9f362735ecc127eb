"""Blurs away, or alone keeps, the pixels that a heatmap ranks highest, to test the map."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageFilter

from histoline.imaging.overlay import Heatmap, spread_over

# Of the image's width. Blur removes the structure, but keeps the stain: a grey patch would be
# evidence of its own, for background.
BLUR_RADIUS = 1 / 14


def deleted_and_inserted(
    image: Image.Image, heatmap: Heatmap, shares: Sequence[float]
) -> tuple[list[Image.Image], list[Image.Image]]:
    """For each share of the pixels: the image with those blurred, and with all others blurred."""
    # Where the map is flat, it is ranked in random patches, not from the top row down.
    patches = np.random.default_rng(0).random(heatmap.shape, np.float32)
    levels = spread_over(heatmap + 1e-5 * patches, image.size)
    blurred = image.filter(ImageFilter.GaussianBlur(BLUR_RADIUS * image.width))
    masks = [Image.fromarray(levels >= q) for q in np.quantile(levels, 1 - np.array(shares))]
    return (
        [Image.composite(blurred, image, mask) for mask in masks],
        [Image.composite(image, blurred, mask) for mask in masks],
    )
