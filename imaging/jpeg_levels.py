"""Reads a TIFF's JPEG tiles straight from the file, in under half the time that OpenSlide takes.

The pixels are the same. Whatever is unusual, or may be damaged, is left to OpenSlide.
"""

import functools
import itertools
import re
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

type Pixels = NDArray[np.uint8]

KEPT_BYTES = 32_000_000  # Of decoded tiles, which neighbouring reads share.
COLOUR_SPACES = {PHOTOMETRIC.RGB: "RGB", PHOTOMETRIC.YCBCR: "YCbCr"}
START_OF_SCAN, END = b"\xff\xda", b"\xff\xd9"
# The decoder forgives damage. Most leaves a run of zeros, or markers that no scan has.
HOLE, MARKER = bytes(32), re.compile(rb"\xff[^\x00\xd0-\xd7]")


class JpegLevel:
    def __init__(self, file: Path, page: Any) -> None:
        self.size = page.imagewidth, page.imagelength
        self._sides = page.tilewidth, page.tilelength
        most = max(4, KEPT_BYTES // (3 * page.tilewidth * page.tilelength))
        self._tile = functools.lru_cache(most)(_Decoder(file, page).decode)

    @staticmethod
    def suits(page: Any) -> bool:
        layout = page.compression, page.planarconfig, page.samplesperpixel, page.bitspersample
        is_plain = layout == (COMPRESSION.JPEG, PLANARCONFIG.CONTIG, 3, 8) and page.imagedepth == 1
        return is_plain and page.photometric in COLOUR_SPACES

    def read(self, left: int, top: int, width: int, height: int) -> Pixels | None:
        """A part of this level, in its pixels. None where OpenSlide must read it."""
        pixels = np.empty((height, width, 3), np.uint8)
        rows, columns = _spans(top, height, self._sides[1]), _spans(left, width, self._sides[0])
        for (row, from_y, to_y), (column, from_x, to_x) in itertools.product(rows, columns):
            if (tile := self._tile(column, row)) is None:
                return None
            pixels[to_y, to_x] = tile[from_y, from_x]
        return pixels


def _spans(start: int, length: int, side: int) -> list[tuple[int, slice, slice]]:
    """Each tile along one axis, the part of it that is wanted, and where that goes."""
    spans = []
    for index in range(start // side, (start + length - 1) // side + 1):
        corner = index * side
        low, high = max(start, corner), min(start + length, corner + side)
        spans.append((index, slice(low - corner, high - corner), slice(low - start, high - start)))
    return spans


class _Decoder:
    def __init__(self, file: Path, page: Any) -> None:
        self._file, self._offsets, self._counts = file, page.dataoffsets, page.databytecounts
        self._tables, self._colours = page.jpegtables, COLOUR_SPACES[page.photometric]
        self._shape = page.tilelength, page.tilewidth, 3
        self._columns = -(-page.imagewidth // page.tilewidth)

    def decode(self, column: int, row: int) -> Pixels | None:
        index = row * self._columns + column
        try:
            with self._file.open("rb", buffering=0) as stream:
                stream.seek(self._offsets[index])
                data = stream.read(min(self._counts[index], KEPT_BYTES))
            if not _seems_whole(data):
                return None
            pixels = np.empty(self._shape, np.uint8)  # So a tile of another size is refused.
            imagecodecs.jpeg8_decode(
                data, tables=self._tables, colorspace=self._colours, outcolorspace="RGB", out=pixels
            )
        except (OSError, IndexError, ValueError, RuntimeError):
            return None
        return pixels


def _seems_whole(data: bytes) -> bool:
    scan = data.find(START_OF_SCAN) + len(START_OF_SCAN)
    marker = MARKER.search(data, scan)
    return marker is not None and marker[0] == END and data.find(HOLE, scan) < 0
