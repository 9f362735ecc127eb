"""What a verdict on a slide is about. A slide is known by its content, and a tile by its box."""

import re
from dataclasses import dataclass
from typing import Self

from histoline.serving.slides.record import Box

TILE_DIGEST = re.compile(r"(\w{16,})" + r"-(0|[1-9]\d{0,8})" * 4, re.ASCII)


@dataclass(frozen=True)
class Place:
    slide: str  # Its fingerprint.
    box: Box

    @classmethod
    def of(cls, digest: str) -> Self | None:
        if match := TILE_DIGEST.fullmatch(digest):
            left, top, width, height = map(int, match.groups()[1:])
            return cls(match[1], (left, top, width, height))
        return None

    @property
    def digest(self) -> str:
        return "-".join(map(str, [self.slide, *self.box]))

    def holds_middle_of(self, other: Box) -> bool:
        left, top, width, height = self.box
        across, down = other[0] + other[2] / 2 - left, other[1] + other[3] / 2 - top
        return 0 <= across < width and 0 <= down < height

    def name(self, slide: str) -> str:
        return "{} at {}, {}".format(slide, *self.box)


def legible(name: str) -> str:
    """A file's name need not be UTF-8, but a page's and a database's text must."""
    return name.encode(errors="surrogateescape").decode(errors="replace")
