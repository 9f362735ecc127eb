"""Tells a slide's tiles that show clean tissue from those with glass, pen, a fold or blur.

The limits are wide: to lose clean tissue of one class would do more harm than to keep a fault.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from histoline.imaging.blank import is_blank
from histoline.imaging.ink import Mask
from histoline.imaging.tissue import Overview

type Fault = Literal["glass", "pen", "fold", "blur"]
FAULTS: tuple[Fault, ...] = ("glass", "pen", "fold", "blur")

LEAST_GLASS_LEVEL = 150
# As multiples of red, since ink filters the light: no H&E is this green or this blue.
PEN_GREEN, PEN_BLUE, PEN_SHARE = 1.25, 2.2, 0.1
BLACK_LEVEL = 10  # Keeps noise from giving the darkest pixels a colour.
# Where more of a slide's colour than this is a pen's, it is a stain, such as trichrome.
MOST_PEN_ON_A_SLIDE, CLEAR_COLOUR = 1 / 3, 25
# Crowded nuclei are as dark as a fold, but have gaps within this many microns.
FOLD_LEVEL, FOLD_WIDTH, FOLD_SHARE = 42, 18, 0.2
# Black ink is dark too, and has less colour than this for its lightness.
LEAST_FOLD_SATURATION = 0.5
# Fine detail over coarse detail, so that a pale stain is not taken for blur.
LEAST_SHARPNESS = 0.6
ROUNDING_ENERGY = 1.2  # The fine detail, for each pixel, that rounding to whole levels makes.


@dataclass(frozen=True)
class Quality:
    """The rules, as they apply to one slide's tiles."""

    microns: float  # Of a tile's pixel.
    enlargement: float = 1  # Of the slide's own pixels, in a tile.
    has_pens_colours: bool = False

    @classmethod
    def of(cls, overview: Overview, microns: float) -> Self:
        tiling, pixels = overview.tiling, np.asarray(overview.image)[::4, ::4]
        coloured = pixels[np.ptp(pixels, axis=2) > CLEAR_COLOUR]
        is_stain = _like_a_pen(coloured).sum() > MOST_PEN_ON_A_SLIDE * len(coloured)
        return cls(microns, tiling.size[0] / tiling.step[0], bool(is_stain))

    def fault(self, tile: Image.Image, sought: Collection[Fault] = FAULTS) -> Fault | None:
        """The first that applies."""
        # Detail finer than a micron is mostly the scanner's noise and compression.
        factor = max(1, round(1 / self.microns), round(self.enlargement))
        fine = tile.reduce(min(factor, max(1, min(tile.size) // 8)))
        coarse = fine.reduce(2)
        pixels = np.asarray(coarse)
        if "glass" in sought and pixels[..., 1].mean() > LEAST_GLASS_LEVEL and is_blank(tile):
            return "glass"
        if (
            "pen" in sought
            and not self.has_pens_colours
            and _share(_like_a_pen(pixels)) > PEN_SHARE
        ):
            return "pen"
        dark = _dark_fault(coarse, self.microns * tile.width / coarse.width)
        if dark in sought:
            return dark
        return "blur" if "blur" in sought and _is_blurred(fine) else None


def _share(mask: Mask) -> float:
    return np.count_nonzero(mask) / mask.size


def _like_a_pen(pixels: NDArray[np.uint8]) -> Mask:
    """Green or blue. Red over tissue cannot be told from blood."""
    red, green, blue = (pixels[..., n] + np.float32(BLACK_LEVEL) for n in range(3))
    return (green > PEN_GREEN * red) | (blue > PEN_BLUE * red)


def _dark_fault(image: Image.Image, microns: float) -> Fault | None:
    is_dark = np.asarray(image.convert("L")) < FOLD_LEVEL
    if _share(is_dark) <= FOLD_SHARE:
        return None
    side = max(3, round(FOLD_WIDTH / microns)) | 1
    solid = ndimage.maximum_filter(ndimage.minimum_filter(is_dark, side), side)
    if _share(solid) <= FOLD_SHARE:
        return None
    colour = np.asarray(image)[solid].mean(axis=0)
    return "fold" if np.ptp(colour) > LEAST_FOLD_SATURATION * colour.max() else "pen"


def _is_blurred(image: Image.Image) -> bool:
    grey = np.asarray(image.convert("L"), np.float32)
    across, down = grey[:, 1:] - grey[:, :-1], grey[1:] - grey[:-1]
    fine = _energy(across[:, 1:] - across[:, :-1]) + _energy(down[1:] - down[:-1])
    coarse = _energy(across) + _energy(down)
    return coarse > 0 and fine - ROUNDING_ENERGY * grey.size < LEAST_SHARPNESS**2 * coarse


def _energy(values: NDArray[np.float32]) -> float:
    return float(np.einsum("ij,ij", values, values))
