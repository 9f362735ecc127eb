"""Makes a slide's overview in bounded memory, and finds the tissue on it."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from histoline.common import progress
from histoline.common.parallel import THREADS, map_in_threads
from histoline.imaging.blank import is_blank
from histoline.imaging.ink import Mask, find_ink, has_ink_colour
from histoline.imaging.slides import Tiling

OVERVIEW_SIDE = 2048
LEAST_CELL = 4
LEAST_TISSUE = 0.1  # Of a tile, by default.
PIXELS_PER_READ = 2048**2
# Stain has colour. Glass, dust and the scanner's black border have next to none.
LEAST_COLOUR = 0.035
MOST_GLASS_COLOUR = 0.1
# In tiles. Fat and glands' lumens are nearly colourless, but lie inside the tissue.
LARGEST_HOLE = 100
# A tile is looked at closely where this share of its colour could be ink.
DOUBTFUL_SHARE = 0.25
# Of its colour. Real tissue has smooth parts too, but fewer.
LEAST_INK = 0.4
# Fat may have as little colour as uneven glass. It is sought this many tiles from other tissue.
FAINT_COLOUR, FAT_REACH = 0.018, 8


@dataclass(frozen=True)
class Overview:
    image: Image.Image  # Of whole tiles, so it runs a little past the slide's edges.
    cell: tuple[int, int]  # A tile's width and height on it.
    tiling: Tiling


def read_overview(tiling: Tiling) -> Overview:
    (across, down), slide = tiling.step, tiling.slide
    scale = min(1, OVERVIEW_SIDE / max(slide.width, slide.height))
    width, height = (max(LEAST_CELL, round(side * scale)) for side in tiling.step)
    # A file with no pyramid is read at full size, so the blocks are measured in pixels read.
    per_tile = slide.pixels_to_read((0, 0, across, down), (width, height))
    count = max(1, math.isqrt(int(PIXELS_PER_READ / max(1, per_tile))))
    count = _on_whole_pixels(count, tiling, (width, height))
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
    return Overview(image, (width, height), tiling)


def _on_whole_pixels(count: int, tiling: Tiling, cell: tuple[int, int]) -> int:
    """A block that starts between a level's pixels is interpolated, at several times the cost."""
    reduction = float(tiling.slide.reduction_for((0, 0, *tiling.step), cell))
    if not reduction.is_integer():
        return count
    unit = int(reduction) // math.gcd(int(reduction), *tiling.step)
    return count // unit * unit or count


def tissue_shares(overview: Overview) -> NDArray[np.float32]:
    """[rows, columns]: how much of each tile is stained. A pen's ink is no stain."""
    return tissue_and_ink(overview)[0]


def tissue_and_ink(overview: Overview) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """`tissue_shares`, and the share of each tile that has colour, but from a pen."""
    pixels, (width, height) = np.asarray(overview.image), overview.cell
    glass = _glass(pixels)
    strips = (_colours(strip, glass) for strip in np.split(pixels, len(pixels) // height))
    faint, shares, like_ink = np.array(
        [np.reshape(masks, (3, height, -1, width)).mean((1, 3)) for masks in strips], np.float32
    ).transpose(1, 0, 2)
    may_be_ink = like_ink > DOUBTFUL_SHARE * shares
    is_near_tissue = ndimage.maximum_filter(shares - like_ink > DOUBTFUL_SHARE, 2 * FAT_REACH + 1)
    may_be_fat = is_near_tissue & (faint > 1.5 * shares)

    def look_closely(place: tuple[int, int]) -> float:
        """The overview is too coarse to show that ink is smooth, or that fat has walls."""
        tile = overview.tiling.read_in_place(place[1], place[0]).reduce(2)
        has_faint, has_colour, has_ink = _colours(close := np.asarray(tile), glass)
        if may_be_ink[place]:
            ink = find_ink(close, has_ink)[has_colour].mean() if has_colour.any() else 1
            return shares[place] * (1 - ink) if ink > LEAST_INK else shares[place]
        return shares[place] if is_blank(tile) else max(shares[place], has_faint.mean())

    places = [(row, column) for row, column in np.argwhere(may_be_ink | may_be_fat).tolist()]
    progress.expect(len(places), "doubtful tiles")
    coloured = shares.copy()
    for place, share in zip(places, map_in_threads(look_closely, places), strict=True):
        shares[place] = share
        progress.advance()
    return shares, np.maximum(coloured - shares, 0)


def _colours(pixels: NDArray[np.uint8], glass: NDArray[np.float32]) -> tuple[Mask, Mask, Mask]:
    """Which pixels have at least a faint colour, which a clear one, and which a pen's."""
    # NumPy is slow along an axis of three, so each channel is taken on its own.
    red, green, blue = (np.minimum(pixels[..., n] / glass[n], 1) for n in range(3))
    colour = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    is_clear = colour > LEAST_COLOUR
    is_ink = np.zeros_like(is_clear)
    if is_clear.any():
        is_ink[is_clear] = has_ink_colour(*(c[is_clear][None] for c in (red, green, blue)))[0]
    return colour > FAINT_COLOUR, is_clear, is_ink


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
