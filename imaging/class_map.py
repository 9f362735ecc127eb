"""Draws each tile's class or attention over a slide's overview, with a legend."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

from histoline.imaging.class_names import suspicion_of
from histoline.imaging.overlay import font_of, palette_colours, tinted, within
from histoline.imaging.tissue import Overview

type Colour = tuple[int, int, int]

# Okabe and Ito's, which are safe for the colour-blind, with violet for their black.
FIRST_COLOURS = "d55e00", "56b4e9", "e69f00", "0072b2", "cc79a7", "009e73", "f0e442", "8f6bd9"
LONGEST_SIDE = 4096
NOT_CLASSIFIED = -1
# Faint, or dense tissue would turn the light blue class into the dark blue one.
DARKEST_SHADE = 0.65
ATTENTION_MARKS = 30, 10, 3, 1, 0.3


def class_colours(classes: Sequence[str]) -> list[Colour]:
    """The first is nearly red, which is not for `normal` beside `tumour`."""
    from matplotlib import colormaps  # Late, since a slide's first tiles should not wait for it.

    count = len(classes)
    further = colormaps["turbo"](np.arange(count) * 0.382 % 0.8 + 0.1, bytes=True)[:, :3].tolist()
    colours = [(r, g, b) for r, g, b in [*map(bytes.fromhex, FIRST_COLOURS), *further][:count]]
    worst = classes.index(max(classes, key=suspicion_of))
    colours[0], colours[worst] = colours[worst], colours[0]
    return colours


def tile_counts(found: NDArray[np.int16], class_count: int) -> list[int]:
    return np.bincount(found[found != NOT_CLASSIFIED], minlength=class_count).tolist()


def draw_class_map(
    overview: Overview, classes: list[str], found: NDArray[np.int16], flagged: NDArray[np.bool_]
) -> Image.Image:
    """`found` is each tile's class. Flagged tiles are hatched."""
    colours = class_colours(classes)
    picture = _painted(overview, np.array(colours, np.uint8)[found], found != NOT_CLASSIFIED)
    hatching = np.asarray(_enlarged(flagged, picture)) & _hatching(picture.size, _unit(picture))
    picture.paste("white", mask=Image.fromarray(hatching))
    counts = tile_counts(found, len(classes))
    entries = [*zip(classes, colours, counts, strict=True), ("flagged", None, int(flagged.sum()))]
    total = max(1, sum(counts))
    return _with_legend(
        picture, [(f"{name}  {count / total:.1%}", own) for name, own, count in entries if count]
    )


def draw_attention_map(
    overview: Overview, shares: NDArray[np.float32], counted: NDArray[np.bool_]
) -> Image.Image:
    marks = zip(ATTENTION_MARKS, attention_colours(ATTENTION_MARKS).tolist(), strict=True)
    legend = [(f"{mark:g} x an equal share", (r, g, b)) for mark, (r, g, b) in marks]
    colours = attention_colours(shares * np.count_nonzero(counted))
    return _with_legend(_painted(overview, colours, counted), legend)


def attention_colours(multiples: ArrayLike) -> NDArray[np.uint8]:
    """For multiples of an equal share. All slides have one scale, so even attention looks even."""
    palette, least, most = palette_colours("viridis"), min(ATTENTION_MARKS), max(ATTENTION_MARKS)
    levels = np.log(np.clip(multiples, least, most) / least) / np.log(most / least)
    return palette[np.round(levels * (len(palette) - 1)).astype(np.uint8)]


def _painted(
    overview: Overview, colours: NDArray[np.uint8], where: NDArray[np.bool_]
) -> Image.Image:
    tissue = within(overview.image, LONGEST_SIDE)
    painted = tinted(tissue, _enlarged(colours, tissue), DARKEST_SHADE)
    return Image.composite(painted, tissue, _enlarged(where, tissue))


def _enlarged(grid: NDArray[np.generic], like: Image.Image) -> Image.Image:
    return Image.fromarray(grid).resize(like.size, Image.Resampling.NEAREST)


def _unit(picture: Image.Image) -> int:
    return max(12, max(picture.size) // 64)


def _hatching(size: tuple[int, int], unit: int) -> NDArray[np.bool_]:
    across, down = (np.arange(side, dtype=np.int16) for side in size)
    return np.add.outer(down, across) % (unit // 2) < max(1, unit // 12)


def _with_legend(picture: Image.Image, shown: Sequence[tuple[str, Colour | None]]) -> Image.Image:
    """An entry with no colour is hatched."""
    unit = _unit(picture)
    font = font_of(unit * 0.9)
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
