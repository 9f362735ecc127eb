"""Tiles a slide with histolab 0.7.0, on every core: SLIDE OUT SIZE MICRONS.

Prints its seconds, without the imports. GridTiler.extract uses one core and slow compression, so
its two steps are called from here.
"""

import multiprocessing
import os
import sys
import time

import openslide_bin  # noqa: F401 (loads the library for an older openslide-python)
from histolab.masks import TissueMask
from histolab.slide import Slide
from histolab.tiler import GridTiler
from histolab.types import CoordinatePair
from PIL import Image

SLIDE, OUT, SIZE, MICRONS = sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4])
Z_RLE = 3


def write(place: CoordinatePair) -> None:
    """Pillow resizes. histolab's own `mpp` option needs large_image as well."""
    image = slide.extract_tile(place, (step, step), level=0).image.convert("RGB")
    image = image.resize((SIZE, SIZE), Image.Resampling.LANCZOS)
    image.save(f"{OUT}/{place.x_ul}_{place.y_ul}.png", compress_level=1, compress_type=Z_RLE)


def reopen() -> None:
    global slide
    slide = Slide(SLIDE, OUT)


started, slide = time.monotonic(), Slide(SLIDE, OUT)
step = round(SIZE * MICRONS / slide.base_mpp)
tiler = GridTiler((step, step), check_tissue=False)
places = list(tiler._grid_coordinates_generator(slide, TissueMask()))  # noqa: SLF001
with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0)), reopen) as pool:
    pool.map(write, places, 256)
print(time.monotonic() - started)
