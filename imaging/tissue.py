"""Makes a slide's overview in bounded memory, and finds the tissue on it."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from histoline.imaging import progress
from histoline.imaging.parallel import THREADS, map_in_threads
from histoline.imaging.slides import Tiling

OVERVIEW_SIDE = 2048
LEAST_CELL = 4
PIXELS_PER_READ = 2048**2
# Stain has colour. Glass, dust and the scanner's black border have next to none.
LEAST_COLOUR = 0.035
MOST_GLASS_COLOUR = 0.1
# In tiles. Fat and glands' lumens are nearly colourless, but lie inside the tissue.
LARGEST_HOLE = 100


@dataclass(frozen=True)
class Overview:
    image: Image.Image  # Of whole tiles, so it runs a little past the slide's edges.
    cell: tuple[int, int]  # A tile's width and height on it.


def read_overview(tiling: Tiling) -> Overview:
    (across, down), slide = tiling.step, tiling.slide
    scale = min(1, OVERVIEW_SIDE / max(slide.width, slide.height))
    width, height = (max(LEAST_CELL, round(side * scale)) for side in tiling.step)
    # A file with no pyramid is read at full size, so the blocks are measured in pixels read.
    per_tile = slide.pixels_to_read((0, 0, across, down), (width, height))
    count = max(1, math.isqrt(int(PIXELS_PER_READ / max(1, per_tile))))
    corners = list(itertools.product(range(0, tiling.rows, count), range(0, tiling.columns, count)))

    def read(corner: tuple[int, int]) -> Image.Image:
        row, column = corner
        rows, columns = min(count, tiling.rows - row), min(count, tiling.columns - column)
        box = column * across, row * down, columns * across, rows * down
        return slide.read(box, (columns * width, rows * height))

    image = Image.new("RGB", (tiling.columns * width, tiling.rows * height))
    threads = THREADS if per_tile <= PIXELS_PER_READ else 1
    progress.expect(len(corners), "blocks")
    for (row, column), block in zip(corners, map_in_threads(read, corners, threads), strict=True):
        image.paste(block, (column * width, row * height))
        progress.advance()
    return Overview(image, (width, height))


def tissue_shares(overview: Overview) -> NDArray[np.float32]:
    """[rows, columns]: how much of each tile is stained."""
    pixels, (width, height) = np.asarray(overview.image), overview.cell
    glass = _glass(pixels)
    strips = np.split(pixels, len(pixels) // height)
    stained = (np.ptp(np.minimum(strip / glass, 1), axis=2) > LEAST_COLOUR for strip in strips)
    return np.array([each.reshape(height, -1, width).mean((0, 2)) for each in stained], np.float32)


def choose_tiles(shares: NDArray[np.float32], least: float) -> NDArray[np.bool_]:
    chosen = shares >= least
    holes, _ = ndimage.label(ndimage.binary_fill_holes(chosen) & ~chosen)
    return chosen | ((holes > 0) & (np.bincount(holes.ravel())[holes] <= LARGEST_HOLE))


def _glass(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The scanner's own tint, from the palest part that it scanned."""
    sample = pixels[::4, ::4].reshape(-1, 3)
    scanned, white = sample[sample.min(axis=1) < 255], np.full(3, 255, np.float32)
    if not len(scanned):
        return white
    paleness = scanned.min(axis=1)
    palest = np.median(scanned[paleness >= np.quantile(paleness, 0.9)], axis=0).astype(np.float32)
    # A slide that is all tissue has no glass to measure.
    return palest if palest.min() > 180 and np.ptp(palest) < 255 * MOST_GLASS_COLOUR else white
