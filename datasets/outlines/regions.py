"""A file's outlines, whatever program drew them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import shapely

from histoline.datasets.outlines.shapes import Shape
from histoline.imaging.slides import Slide

type Program = Literal["QuPath", "ASAP", "ImageScope", "HALO"]

UNNAMED = "unnamed"
# What the programs call a thing until somebody names it.
DEFAULT_NAME = re.compile(r"none|null|unclassified|(annotation( group)?|layer) ?\d*", re.IGNORECASE)
COLOURS = {"ff0000": "red", "00ff00": "green", "0000ff": "blue", "000000": "black"}
COLOURS |= {"ffff00": "yellow", "00ffff": "cyan", "ff00ff": "magenta", "ffffff": "white"}
HALO_BLOCK = 256


@dataclass(frozen=True)
class Region:
    name: str  # How to find it in its file, such as `layer 2, region 5`.
    label: str | None  # None where the tissue is marked to be ignored.
    shape: Shape

    @property
    def is_unnamed(self) -> bool:
        return self.label is not None and self.label.partition("_")[0] == UNNAMED

    def __str__(self) -> str:
        x, y = shapely.get_coordinates(self.shape.envelope.centroid)[0]
        return f"{self.name} ({self.label or 'ignored'}, around x={x:.0f}, y={y:.0f})"


@dataclass(frozen=True)
class Outlines:
    location: str
    program: Program
    regions: list[Region]  # Each has an area, less its holes and negative regions.
    label_map: Mapping[str, str | None] = field(default_factory=dict)  # By casefolded class.
    open_lines: Sequence[str] = ()  # The names of those that were passed over.

    @property
    def classes(self) -> list[str]:
        """As the file has them. `data.label_map` renames the tiles later, like any images."""
        return sorted({region.label for region in self.regions if region.label})

    def meaning(self, label: str | None) -> str | None:
        """The same for classes that will be merged. None for those that will be left out."""
        target = label and self.label_map.get(label.casefold(), label)
        return target.casefold() if target else None

    def on(self, slide: Slide) -> "Outlines":
        """In pixels from the corner of the slide's scanned part."""
        corner = slide.left, slide.top
        if self.program == "QuPath" or not any(corner):
            return self
        # HALO counts from the block in which that corner lies, the others from the file's origin.
        shift = [each % HALO_BLOCK for each in corner] if self.program == "HALO" else corner
        moved = shapely.transform([each.shape for each in self.regions], lambda xy: xy - shift)
        regions = [replace(a, shape=b) for a, b in zip(self.regions, moved, strict=True)]
        return replace(self, regions=regions)


def label_from(*names: object, colour: str = "") -> str:
    """The first name that somebody gave. Without one, regions are told apart by their colour."""
    for name in names:
        words = " ".join(str(name).split()) if isinstance(name, str | int) else ""
        if words and not DEFAULT_NAME.fullmatch(words):
            return unicodedata.normalize("NFC", words)
    colour = colour.lower().removeprefix("#")
    return f"{UNNAMED}_{COLOURS.get(colour, colour)}" if colour else UNNAMED
