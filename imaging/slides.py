"""Reads a whole slide through OpenSlide, as a grid of tiles at a chosen resolution."""

import functools
import math
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import openslide
import tifffile
from cykooz_resizer import CropBox, ImageData, PixelType, ResizeOptions, Resizer
from PIL import Image
from pydantic import BaseModel

from histoline.common.errors import InputError
from histoline.imaging.jpeg_levels import JpegLevel, Pixels
from histoline.imaging.levels import level_pages, tiff_reductions, whole_reductions
from histoline.imaging.slide_opening import damage, open_slide

# Outside these, a file's resolution is a printing default such as 72 dots per inch.
PLAUSIBLE_MICRONS = (0.05, 20)
MOST_TILES = 2_000_000
MOST_ENLARGEMENT = 2.1
# For one tile. The threads that read take turns at half of it.
MOST_PIXELS_READ = 50_000_000
# The formats for which OpenSlide has nothing but the levels' sizes to go by.
SCALED_BY_SIZE = "generic-tiff", "aperio"

type Box = tuple[int, int, int, int]  # Left, top, width and height, in full-size pixels.
type Pair = tuple[float, float]


class Header(BaseModel, frozen=True):
    """All that a slide's grid of tiles depends on."""

    bounds: Box  # Of the scanned part. Some formats surround it with far more emptiness.
    microns_per_pixel: Pair | None
    reductions: dict[int, float]  # By level.


class Slide:
    def __init__(self, file: Path) -> None:
        self._slide = open_slide(file)
        self.file, self._facts = file, self._slide.properties
        # OpenSlide works these out anew whenever it is asked.
        self._dimensions, self._downsamples = self._slide.dimensions, self._slide.level_downsamples
        whole = zip(("x", "y", "width", "height"), (0, 0, *self._dimensions), strict=True)
        left, top, width, height = (
            int(self._facts.get(f"openslide.bounds-{name}", default)) for name, default in whole
        )
        self._jpeg_levels: dict[int, JpegLevel] = {}
        if self._facts[openslide.PROPERTY_NAME_VENDOR] in SCALED_BY_SIZE:
            reductions = self._read_tiff_levels()
        else:
            reductions = whole_reductions(self._downsamples, min(width, height))
        bounds, microns = (left, top, width, height), self._stated_microns()
        self._take(Header(bounds=bounds, microns_per_pixel=microns, reductions=reductions))

    def _take(self, header: Header) -> None:
        self.header, self.microns_per_pixel = header, header.microns_per_pixel
        self.left, self.top, self.width, self.height = header.bounds
        self._reductions = header.reductions

    def _read_tiff_levels(self) -> dict[int, float]:
        sizes = self._slide.level_dimensions
        with tifffile.TiffFile(self.file) as tiff:
            pages = level_pages(tiff, sizes)
            reductions = tiff_reductions(pages)
            self._jpeg_levels = {
                level: JpegLevel(self.file, pages[level])
                for level in reductions
                if JpegLevel.suits(pages[level]) and sizes.count(sizes[level]) == 1
            }
        return reductions

    def _stated_microns(self) -> Pair | None:
        across, down = (float(self._facts.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
        least, most = PLAUSIBLE_MICRONS
        return (across, down) if least <= min(across, down) <= max(across, down) <= most else None

    def pixels_to_read(self, box: Box, size: tuple[int, int]) -> float:
        return box[2] * box[3] / self.reduction_for(box, size) ** 2

    def reduction_for(self, box: Box, size: tuple[int, int]) -> float:
        return self._level(box, size)[1]

    def read(self, box: Box, size: tuple[int, int]) -> Image.Image:
        """`box`, within the scanned part, as RGB of this size. What was not scanned is white."""
        level, reduction = self._level(box, size)
        width, height = box[2] / reduction, box[3] / reduction
        if (pixels := self._read_jpeg(box, level)) is None:
            pixels = np.asarray(self._read_region(box, level))
        if size == (width, height):
            return Image.fromarray(pixels)
        return _resized(pixels, (width, height), size)

    def _read_jpeg(self, box: Box, level: int) -> Pixels | None:
        left, top, width, height = (side / self._reductions[level] for side in box)
        # Between a level's pixels, OpenSlide interpolates.
        if level not in self._jpeg_levels or not (left.is_integer() and top.is_integer()):
            return None
        jpeg, sides = self._jpeg_levels[level], (math.ceil(width), math.ceil(height))
        across, down = self._inside(box, level)
        across, down = min(across, jpeg.size[0] - int(left)), min(down, jpeg.size[1] - int(top))
        if min(across, down) < 1 or min(left, top) < 0:
            return None
        pixels = jpeg.read(int(left), int(top), across, down)
        if pixels is None or (across, down) == sides:
            return pixels
        margins = (0, sides[1] - down), (0, sides[0] - across), (0, 0)
        return np.pad(pixels, margins, constant_values=255)

    def _read_region(self, box: Box, level: int) -> Image.Image:
        reduction = self._reductions[level]
        width, height = box[2] / reduction, box[3] / reduction
        # OpenSlide divides the corner by its own idea of the reduction.
        undo = self._downsamples[level] / reduction
        corner = self.left + round(box[0] * undo), self.top + round(box[1] * undo)
        try:
            region = self._slide.read_region(corner, level, self._inside(box, level))
        except openslide.OpenSlideError as error:
            raise damage(self.file, error) from error
        return _on_white(region, (math.ceil(width), math.ceil(height)))

    def _inside(self, box: Box, level: int) -> tuple[int, int]:
        """Past the slide's edge, a level holds whatever its writer padded it with."""
        room = self._dimensions[0] - self.left - box[0], self._dimensions[1] - self.top - box[1]
        across, down = (
            max(0, math.ceil(min(side, most) / self._reductions[level]))
            for side, most in zip(box[2:], room, strict=True)
        )
        return across, down

    def _level(self, box: Box, size: tuple[int, int]) -> tuple[int, float]:
        # Levels are a hair off their nominal reductions, such as 4.0001.
        wanted = max(1, 1.01 * min(box[2] / size[0], box[3] / size[1]))
        fine_enough = (each for each in self._reductions.items() if each[1] <= wanted)
        return max(fine_enough, key=lambda each: each[1])


def _resized(pixels: Pixels, part: Pair, size: tuple[int, int]) -> Image.Image:
    """By Lanczos's filter, five times as fast as Pillow's. `part` may end inside a pixel."""
    source = ImageData(pixels.shape[1], pixels.shape[0], PixelType.U8x3, pixels.tobytes())
    target, options = ImageData(*size, PixelType.U8x3), ResizeOptions(crop_box=CropBox(0, 0, *part))
    Resizer().resize(source, target, options)
    return Image.frombytes("RGB", size, target.get_buffer())


def _on_white(region: Image.Image, size: tuple[int, int]) -> Image.Image:
    if region.size == size and region.getchannel("A").getextrema()[0] == 255:
        return region.convert("RGB")
    rgb = Image.new("RGB", size, "white")
    rgb.paste(region, mask=region)
    return rgb


@dataclass(frozen=True)
class Tiling:
    slide: Slide
    size: tuple[int, int]  # Of a tile as the model gets it.
    step: tuple[int, int]  # Of a tile on the slide.

    @classmethod
    def of(
        cls, slide: Slide, slide_microns: Pair, size: tuple[int, int], microns: float
    ) -> "Tiling":
        if max(slide_microns) > MOST_ENLARGEMENT * microns:
            raise InputError(
                f"The slide, at {max(slide_microns):g} microns per pixel, is too coarse for a "
                f"model trained at {microns:g}"
            )
        across, down = (
            max(1, round(n * microns / own)) for n, own in zip(size, slide_microns, strict=True)
        )
        tiling = cls(slide, size, (across, down))
        if tiling.columns * tiling.rows > MOST_TILES:
            raise InputError(f"The slide has more tiles than the limit of {MOST_TILES:,}")
        if slide.pixels_to_read((0, 0, across, down), size) > MOST_PIXELS_READ:
            raise InputError(
                f"A tile would span {across:,} x {down:,} pixels. Check the resolutions."
            )
        return tiling

    @functools.cached_property
    def _readers(self) -> threading.Semaphore:
        pixels = self.slide.pixels_to_read((0, 0, *self.step), self.size)
        return threading.Semaphore(max(1, int(MOST_PIXELS_READ / 2 / pixels)))

    @property
    def columns(self) -> int:
        return math.ceil(self.slide.width / self.step[0])

    @property
    def rows(self) -> int:
        return math.ceil(self.slide.height / self.step[1])

    def box(self, column: int, row: int) -> Box:
        """Cut off at the slide's edge, so that no two boxes overlap."""
        left, top = column * self.step[0], row * self.step[1]
        right = min(left + self.step[0], self.slide.width)
        return left, top, right - left, min(top + self.step[1], self.slide.height) - top

    def read(self, column: int, row: int) -> Image.Image:
        return self._read_from(*self.window(column, row)[:2])

    def window(self, column: int, row: int) -> Box:
        """At the edge, the whole tile that ends there: padding would read as background."""
        left = max(0, min(column * self.step[0], self.slide.width - self.step[0]))
        top = max(0, min(row * self.step[1], self.slide.height - self.step[1]))
        return left, top, *self.step

    def read_in_place(self, column: int, row: int) -> Image.Image:
        """As the overview has it: white past the slide's edge."""
        return self._read_from(column * self.step[0], row * self.step[1])

    def _read_from(self, left: int, top: int) -> Image.Image:
        with self._readers:
            return self.slide.read((left, top, *self.step), self.size)
