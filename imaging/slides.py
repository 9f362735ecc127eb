"""Reads a whole slide through OpenSlide, as a grid of tiles at a chosen resolution."""

import functools
import math
import threading
from dataclasses import dataclass
from pathlib import Path

import openslide
from PIL import Image

from histoline.imaging.errors import InputError

# Outside these, a file's resolution is a printing default such as 72 dots per inch.
PLAUSIBLE_MICRONS = (0.05, 20)
MOST_TILES = 2_000_000
MOST_ENLARGEMENT = 2.1
# For one tile. The threads that read take turns at half of it.
MOST_PIXELS_READ = 50_000_000

type Box = tuple[int, int, int, int]  # Left, top, width and height, in full-size pixels.
type Pair = tuple[float, float]


class Slide:
    def __init__(self, file: Path) -> None:
        if not file.is_file():
            raise InputError(f"{file} {'is not a file' if file.exists() else 'does not exist'}")
        try:
            self._slide = openslide.OpenSlide(file)
        except openslide.OpenSlideUnsupportedFormatError as error:
            raise InputError(
                f"{file} is not a whole slide that OpenSlide reads. For a plain image, use "
                "`histoline predict`."
            ) from error
        except openslide.OpenSlideError as error:
            raise InputError(f"{file} is damaged: {error}") from error
        self.file, self._facts = file, self._slide.properties
        whole = zip(("x", "y", "width", "height"), (0, 0, *self._slide.dimensions), strict=True)
        # The scanned part. Some formats surround it with far more emptiness.
        self.left, self.top, self.width, self.height = (
            int(self._facts.get(f"openslide.bounds-{name}", default)) for name, default in whole
        )

    @property
    def microns_per_pixel(self) -> Pair | None:
        across, down = (float(self._facts.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
        least, most = PLAUSIBLE_MICRONS
        return (across, down) if least <= min(across, down) <= max(across, down) <= most else None

    def pixels_to_read(self, box: Box, size: tuple[int, int]) -> float:
        return box[2] * box[3] / self._level(box, size)[1] ** 2

    def read(self, box: Box, size: tuple[int, int]) -> Image.Image:
        """`box`, within the scanned part, as RGB of this size. What was not scanned is white."""
        level, reduction = self._level(box, size)
        width, height = box[2] / reduction, box[3] / reduction
        corner, extent = (
            (self.left + box[0], self.top + box[1]),
            (math.ceil(width), math.ceil(height)),
        )
        try:
            region = self._slide.read_region(corner, level, extent)
        except openslide.OpenSlideError as error:
            raise InputError(f"{self.file} is damaged: {error}") from error
        rgb = Image.new("RGB", extent, "white")
        rgb.paste(region, mask=region)
        return rgb.resize(size, Image.Resampling.LANCZOS, (0, 0, width, height), reducing_gap=3)

    def _level(self, box: Box, size: tuple[int, int]) -> tuple[int, float]:
        # Levels are a hair off their nominal reductions, such as 4.0001.
        wanted = 1.01 * min(box[2] / size[0], box[3] / size[1])
        level = self._slide.get_best_level_for_downsample(wanted)
        return level, self._slide.level_downsamples[level]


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
        """At the edge, the whole tile that ends there: padding would read as background."""
        left = max(0, min(column * self.step[0], self.slide.width - self.step[0]))
        top = max(0, min(row * self.step[1], self.slide.height - self.step[1]))
        with self._readers:
            return self.slide.read((left, top, *self.step), self.size)
