"""Draws a slide with its outlines, beside what becomes of each of its tiles."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from numpy.typing import NDArray
from PIL import Image

from histoline.imaging.class_map import DARKEST_SHADE, Colour
from histoline.imaging.overlay import tinted, within
from histoline.imaging.tissue import Overview

DOTS = 100  # To an inch.
# In inches: a panel's longer side, the least of its shorter one, and a line of text.
PANEL, LEAST_PANEL, LINE = 9, 4.5, 0.22
LETTERS_PER_INCH, LONGEST_NAME = 11, 40
# In slides. Outlines that lie further out would leave too little of the slide to see.
FARTHEST_SHOWN = 4


@dataclass(frozen=True)
class Lines:
    name: str
    colour: Colour
    rings: Sequence[NDArray[np.float64]]  # In full-size pixels.


@dataclass(frozen=True)
class Tiles:
    name: str
    colour: Colour
    which: NDArray[np.bool_]  # [rows, columns]


def draw_tiling(
    overview: Overview,
    heading: str,
    outlines: Sequence[Lines],
    panels: Mapping[str, Sequence[Tiles]],
) -> Image.Image:
    """The first panel is the slide itself. The axes are in its full-size pixels."""
    corner, far = _view(overview, outlines)
    entries = max(len(each) for each in [outlines, *panels.values()])
    with rc_context({"font.size": 11, "text.parse_math": False}):  # A $ in a name is no formula.
        figure, every = _figure(far - corner, 1 + len(panels), entries, heading)
        _show(every[0], "Outlines" if outlines else "Slide", overview, overview.image)
        _legend(every[0], [(each.name, each.colour) for each in outlines], is_filled=False)
        for axes, (title, groups) in zip(every[1:], panels.items(), strict=True):
            _show(axes, title, overview, _painted(overview, groups))
            _legend(axes, [(each.name, each.colour) for each in groups], is_filled=True)
        for axes in every:
            _trace(axes, outlines, is_in_colour=axes is every[0])
            axes.set(xlim=(corner[0], far[0]), ylim=(far[1], corner[1]))
        figure.savefig(buffer := io.BytesIO(), format="tiff", bbox_inches="tight", pad_inches=0.2)
    figure.clear()  # Or its images would wait for the garbage collector.
    return Image.open(buffer).convert("RGB")


def _view(overview: Overview, outlines: Sequence[Lines]) -> NDArray[np.float64]:
    """Two corners that take in the slide, and any outlines beyond it."""
    size = np.array([overview.tiling.slide.width, overview.tiling.slide.height], float)
    points = np.vstack([(0, 0), size, *(ring for each in outlines for ring in each.rings)])
    reach = FARTHEST_SHOWN * size.max()
    return np.clip([points.min(axis=0), points.max(axis=0)], -reach, size + reach)


def _figure(
    view: NDArray[np.float64], count: int, entries: int, heading: str
) -> tuple[Figure, list[Axes]]:
    """A wide slide's panels lie one above another."""
    width, height = np.maximum(PANEL * view / view.max(), (LEAST_PANEL, 1))
    rows, columns = (count, 1) if width > 1.4 * height else (1, count)
    figure = Figure(((width + 1) * columns, (height + 1.4 + LINE * entries / 2) * rows), DOTS)
    places = [
        ((column + 0.1) / columns, 1 - row / rows) for row, column in np.ndindex(rows, columns)
    ]
    size = np.divide((width, height), figure.get_size_inches())
    every = [figure.add_axes((x, y - size[1], size[0], size[1]), anchor="N") for x, y in places]
    letters = int(LETTERS_PER_INCH * width * columns)
    lines = [part for line in heading.splitlines() for part in textwrap.wrap(line, letters)]
    figure.text(places[0][0], 1 + 0.5 / figure.get_figheight(), "\n".join(lines), va="bottom")
    return figure, every


def _show(axes: Axes, title: str, overview: Overview, image: Image.Image) -> None:
    tiling, slide = overview.tiling, overview.tiling.slide
    extent = 0, tiling.columns * tiling.step[0], tiling.rows * tiling.step[1], 0
    axes.imshow(np.asarray(within(image, PANEL * DOTS)), extent=extent)
    axes.add_patch(Rectangle((0, 0), slide.width, slide.height, fill=False, edgecolor="grey"))
    axes.set_title(title, loc="left", fontweight="bold")


def _painted(overview: Overview, groups: Sequence[Tiles]) -> Image.Image:
    """The tiles that are in no group are pale."""
    colours = np.full((overview.tiling.rows, overview.tiling.columns, 3), 255, np.uint8)
    for group in groups:
        colours[group.which] = group.colour
    enlarged = Image.fromarray(colours).resize(overview.image.size, Image.Resampling.NEAREST)
    return tinted(overview.image, enlarged, DARKEST_SHADE)


def _trace(axes: Axes, outlines: Sequence[Lines], *, is_in_colour: bool) -> None:
    """A white edge keeps a colour apart from the stain."""
    for each in outlines:
        strokes = [("white", 3.0), (_hex(each.colour), 1.6)] if is_in_colour else [("black", 0.5)]
        for colour, width in strokes:
            axes.add_collection(LineCollection(each.rings, colors=colour, linewidths=width))


def _legend(axes: Axes, entries: Sequence[tuple[str, Colour]], *, is_filled: bool) -> None:
    if entries:
        marks = [Patch(color=_hex(colour), fill=is_filled, linewidth=2) for _, colour in entries]
        names = [textwrap.fill(name, LONGEST_NAME) for name, _ in entries]
        place = {"bbox_to_anchor": (0, 0), "borderaxespad": 0, "borderpad": 0}
        # The empty title leaves room for the axis's numbers.
        axes.legend(marks, names, loc="upper left", ncols=2, frameon=False, title=" \n ", **place)


def _hex(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"
