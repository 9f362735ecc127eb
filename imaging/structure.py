"""Redraws a heatmap along the tissue's own outlines."""

import numpy as np
from PIL import Image
from skimage.segmentation import slic

from histoline.imaging.overlay import Heatmap, spread_over, within

LONGEST_SIDE = 768
CELLS_PER_SUPERPIXEL = 2.5
# Low, so that the outlines follow nuclei, glands and fibres, not a grid.
COMPACTNESS = 14


def by_superpixels(image: Image.Image, heatmap: Heatmap) -> Heatmap:
    """Each superpixel takes the map's mean over it. The outlines are the image's, not evidence."""
    small = within(image, LONGEST_SIDE)
    count = max(1, round(heatmap.size / CELLS_PER_SUPERPIXEL))
    regions = slic(np.asarray(small), count, COMPACTNESS, max_num_iter=5, sigma=1, start_label=0)
    levels = np.clip(spread_over(heatmap, small.size), 0, None)
    sums, areas = np.bincount(regions.ravel(), levels.ravel()), np.bincount(regions.ravel())
    return (sums / np.maximum(areas, 1)).astype(np.float32)[regions]
