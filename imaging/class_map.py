"""Draws each tile's class over a slide's overview, with a legend."""

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from histoline.imaging.overlay import FONT, tinted, within
from histoline.imaging.tissue import Overview

type Colour = tuple[int, int, int]

# Okabe and Ito's, which are safe for the colour-blind, with violet for their black.
FIRST_COLOURS = "d55e00", "56b4e9", "e69f00", "0072b2", "cc79a7", "009e73", "f0e442", "8f6bd9"
LONGEST_SIDE = 4096
NOT_CLASSIFIED = -1
# Faint, or dense tissue would turn the light blue class into the dark blue one.
DARKEST_SHADE = 0.65


def class_colours(count: int) -> list[Colour]:
    further = colormaps["turbo"](np.arange(count) * 0.382 % 0.8 + 0.1, bytes=True)[:, :3].tolist()
    return [(r, g, b) for r, g, b in [*map(bytes.fromhex, FIRST_COLOURS), *further][:count]]


def tile_counts(found: NDArray[np.int16], class_count: int) -> list[int]:
    return np.bincount(found[found != NOT_CLASSIFIED], minlength=class_count).tolist()


def draw_class_map(
    overview: Overview, classes: list[str], found: NDArray[np.int16], flagged: NDArray[np.bool_]
) -> Image.Image:
    """`found` is each tile's class. Flagged tiles are hatched."""
    tissue = within(overview.image, LONGEST_SIDE)

    def enlarged(grid: NDArray[np.generic]) -> Image.Image:
        return Image.fromarray(grid).resize(tissue.size, Image.Resampling.NEAREST)

    colours = class_colours(len(classes))
    painted = tinted(tissue, enlarged(np.array(colours, np.uint8)[found]), DARKEST_SHADE)
    picture = Image.composite(painted, tissue, enlarged(found != NOT_CLASSIFIED))
    unit = max(12, max(picture.size) // 64)
    picture.paste(
        "white", mask=Image.fromarray(np.asarray(enlarged(flagged)) & _hatching(picture.size, unit))
    )
    counts = tile_counts(found, len(classes))
    entries = [*zip(classes, colours, counts, strict=True), ("flagged", None, int(flagged.sum()))]
    return _with_legend(picture, entries, max(1, sum(counts)), unit)


def _hatching(size: tuple[int, int], unit: int) -> NDArray[np.bool_]:
    across, down = (np.arange(side, dtype=np.int16) for side in size)
    return np.add.outer(down, across) % (unit // 2) < max(1, unit // 12)


def _with_legend(
    picture: Image.Image, entries: list[tuple[str, Colour | None, int]], total: int, unit: int
) -> Image.Image:
    font = ImageFont.truetype(FONT, unit * 0.9)
    shown = [(f"{name}  {count / total:.1%}", colour) for name, colour, count in entries if count]
    width = 4 * unit + round(max((font.getlength(text) for text, _ in shown), default=0))
    height = max(picture.height, round((1.6 * len(shown) + 2) * unit))
    sheet = Image.new("RGB", (picture.width + width, height), "white")
    sheet.paste(picture)
    for number, (text, colour) in enumerate(shown):
        left, top = picture.width + unit, round((1 + 1.6 * number) * unit)
        swatch = Image.new("RGB", (unit, unit), colour or "grey")
        if colour is None:
            swatch.paste("white", mask=Image.fromarray(_hatching(swatch.size, unit)))
        sheet.paste(swatch, (left, top))
        ImageDraw.Draw(sheet).text((left + 1.5 * unit, top + unit / 2), text, "black", font, "lm")
    return sheet
