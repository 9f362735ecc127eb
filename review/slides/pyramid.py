"""A slide as the viewer asks for it: in square pieces, at every halving of its size."""

import io
import itertools
import math
import threading
from collections.abc import Hashable
from dataclasses import dataclass

from PIL import Image

from histoline.common.errors import InputError
from histoline.imaging.slides import Box, Slide
from histoline.review.slides.cache import Cache

SIDE = 512  # Smaller ones waste fewer pixels, but their requests cost a browser more than that.
QUALITY = 88
# Where the file has no level within this factor, a piece is made from the four below it.
MOST_REDUCTION = 3

type Size = tuple[int, int]


class Abandoned(InputError):
    pass


@dataclass(frozen=True)
class Pyramid:
    slide: Slide
    key: Hashable  # Sets this slide's pieces apart in the cache.
    pieces: Cache[bytes]

    def jpeg(self, halvings: int, column: int, row: int, unwanted: threading.Event) -> bytes:
        """`unwanted` ends the work, which for a slide with no pyramid is to read all of it."""
        if not self._has(halvings, column, row):
            raise InputError("That is outside the slide")

        def make() -> bytes:
            if unwanted.is_set():
                raise Abandoned("The page has moved on")
            buffer = io.BytesIO()
            self._image(halvings, column, row, unwanted).save(buffer, "JPEG", quality=QUALITY)
            return buffer.getvalue()

        return self.pieces.get((self.key, halvings, column, row), make)

    def _has(self, halvings: int, column: int, row: int) -> bool:
        span = SIDE << halvings
        return column * span < self.slide.width and row * span < self.slide.height

    def _image(
        self, halvings: int, column: int, row: int, unwanted: threading.Event
    ) -> Image.Image:
        box, size = self._place(halvings, column, row)
        reduction = math.sqrt(self.slide.pixels_to_read(box, size) / math.prod(size))
        if reduction > MOST_REDUCTION:
            return self._joined(halvings, column, row, unwanted)
        if math.isclose(reduction, whole := round(reduction), rel_tol=0.01):
            # To average whole blocks is several times quicker than to resample.
            return self.slide.read(box, (size[0] * whole, size[1] * whole)).reduce(whole)
        return self.slide.read(box, size)

    def _joined(
        self, halvings: int, column: int, row: int, unwanted: threading.Event
    ) -> Image.Image:
        sheet = Image.new("RGB", self._place(halvings - 1, 2 * column, 2 * row, 2 * SIDE)[1])
        for down, across in itertools.product((0, 1), repeat=2):
            if self._has(*(part := (halvings - 1, 2 * column + across, 2 * row + down))):
                piece = Image.open(io.BytesIO(self.jpeg(*part, unwanted)))
                sheet.paste(piece, (across * SIDE, down * SIDE))
        return sheet.reduce(2)

    def _place(self, halvings: int, column: int, row: int, side: int = SIDE) -> tuple[Box, Size]:
        """At the slide's edge a piece is smaller, and its last pixels reach past the edge."""
        scale = 1 << halvings
        left, top = column * SIDE * scale, row * SIDE * scale
        width = min(side, math.ceil((self.slide.width - left) / scale))
        height = min(side, math.ceil((self.slide.height - top) / scale))
        return (left, top, width * scale, height * scale), (width, height)
