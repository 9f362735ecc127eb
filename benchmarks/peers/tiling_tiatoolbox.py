"""Tiles a slide with TIAToolbox 2.1.3, on every core: SLIDE OUT SIZE MICRONS.

Prints its seconds, without the imports.
"""

import multiprocessing
import os
import sys
import time

import cv2
from tiatoolbox.tools.patchextraction import SlidingWindowPatchExtractor
from tiatoolbox.utils.misc import imwrite
from tiatoolbox.wsicore.wsireader import WSIReader

SLIDE, OUT, SIZE, MICRONS = sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4])


def write(first: int) -> None:
    """OpenCV's PNG is at its quickest by default."""
    for index in range(first, min(first + batch, len(patches))):
        imwrite(f"{OUT}/{index}.png", patches[index])


def reopen() -> None:
    patches.wsi = WSIReader.open(SLIDE)


started, cores = time.monotonic(), len(os.sched_getaffinity(0))
cv2.setNumThreads(0)  # The processes take the cores.
patches = SlidingWindowPatchExtractor(
    SLIDE, SIZE, input_mask="otsu", resolution=MICRONS, units="mpp", min_mask_ratio=0.1
)
batch = 256
with multiprocessing.get_context("fork").Pool(cores, reopen) as pool:
    pool.map(write, range(0, len(patches), batch), 1)
print(time.monotonic() - started)
