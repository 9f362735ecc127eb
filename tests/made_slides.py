"""Builds small slides from tiles laid on glass, so that every tile's true class is known.

A source of tiles is a function from a class to the next image of that class. A slide's plan is a
mapping from (column, row) to a class; the places that it leaves out are glass.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

from histoline.imaging.synthetic import LESION, NORMAL, Lesion, draw_field
from image_files import pyramid
from made_outlines import FORMATS, write_outlines

GLASS = (242, 241, 238)
TILE_SIZE, MICRONS = 96, 0.5


def synthetic_tiles(size=TILE_SIZE, seed=0):
    """`normal` and `lesion`, without end. A lesion nearly fills its tile."""
    random = np.random.default_rng(seed)

    def draw(label):
        lesion = Lesion(size / 2, size / 2, 0.45 * size) if label == LESION else None
        return draw_field((size, size), 100, np.ones(2), lesion, random)

    return draw


def plan_of(*rows, n=NORMAL, L=LESION, **letters):
    """From a drawing with a letter for each tile, such as `".nnL"`. A dot is glass."""
    classes = {"n": n, "L": L, **letters}
    return {
        (column, row): classes[letter]
        for row, line in enumerate(rows)
        for column, letter in enumerate(line)
        if letter != "."
    }


@dataclass(frozen=True)
class MadeSlide:
    file: Path
    plan: dict[tuple[int, int], str]
    step: float  # A tile's side, in full-size pixels.

    @property
    def regions(self):
        """The true (class, polygon) pairs, in full-size pixels."""
        squares = defaultdict(list)
        for (column, row), label in self.plan.items():
            squares[label].append(shapely.box(column, row, column + 1, row + 1))
        return [
            (label, shapely.transform(part.simplify(0), lambda points: points * self.step))
            for label in sorted(squares)
            for part in shapely.get_parts(shapely.union_all(squares[label]))
        ]

    def outline(self, form="qupath", only=None):
        """Writes the regions, or `only` these classes', beside the slide. Returns the file."""
        regions = [each for each in self.regions if only is None or each[0] in only]
        return write_outlines(self.file, regions, form)


def write_pixels(file, pixels, microns=MICRONS, steps=(1, 4), **layout):
    """A lossless pyramid with its resolution. `layout` is for `image_files.pyramid`."""
    file.parent.mkdir(parents=True, exist_ok=True)
    layout = {"stated": lambda step: microns * step, "compression": "zlib"} | layout
    return pyramid(file, np.asarray(pixels), steps, **layout)


def write_slide(file, plan, tiles=None, *, tile_microns=MICRONS, microns=None, **layout):
    """The tiles are at `tile_microns`, and the slide is resized to `microns` if that is given.

    A column and a row of glass follow the plan's last.
    """
    tiles = tiles or synthetic_tiles()
    images = {place: tiles(label) for place, label in plan.items()}
    side = next(iter(images.values())).width
    image = Image.new("RGB", [side * (max(axis) + 2) for axis in zip(*plan, strict=True)], GLASS)
    for (column, row), tile in images.items():
        image.paste(tile, (column * side, row * side))
    scale = tile_microns / (microns or tile_microns)
    image = image.resize([round(n * scale) for n in image.size], Image.Resampling.LANCZOS)
    return MadeSlide(write_pixels(file, image, tile_microns / scale, **layout), plan, side * scale)


def write_outlined_cohort(
    folder, count=10, tiles=None, *, classes=(NORMAL, LESION), shape=(4, 3), **options
):
    """Each slide has `shape` tiles, in a band for each class, and its outlines beside it.

    The slides take the formats in turn. Returns them, and writes no manifest.
    """
    tiles, (columns, rows) = tiles or synthetic_tiles(), shape
    slides = []
    for number, form in zip(range(count), itertools.cycle(FORMATS)):
        plan = {
            (column + 1, row + 1): classes[
                (column * len(classes) // columns + number) % len(classes)
            ]
            for row, column in np.ndindex(rows, columns)
        }
        slides.append(_write_numbered(folder, number, plan, tiles, **options))
        slides[-1].outline(form)
    return slides


def write_diagnosed_cohort(
    folder, count=20, tiles=None, *, classes=(NORMAL, LESION), shape=(4, 3), lesions=3, **options
):
    """Every other slide has `lesions` tiles of the second class among those of the first.

    Returns the slides. `manifest.csv` in `folder` has their `path`, `label` and `patient`.
    """
    tiles, (columns, rows) = tiles or synthetic_tiles(), shape
    places = [(column + 1, row + 1) for row, column in np.ndindex(rows, columns)]
    slides, lines = [], ["path,label,patient"]
    for number in range(count):
        plan, diagnosis = dict.fromkeys(places, classes[0]), classes[number % 2]
        for index in np.random.default_rng(number).choice(len(places), lesions, replace=False):
            plan[places[index]] = diagnosis
        slides.append(_write_numbered(folder, number, plan, tiles, **options))
        lines.append(f"{slides[-1].file.name},{diagnosis},patient{number:02}")
    (folder / "manifest.csv").write_text("\n".join(lines) + "\n")
    return slides


def _write_numbered(folder, number, plan, tiles, tile_microns=MICRONS, scales=(1, 2), **layout):
    """The slides take `scales` in turn, a pair at a time, so that none goes with a diagnosis."""
    microns = tile_microns / scales[number // 2 % len(scales)]
    file = folder / f"slide{number:02}.tif"
    return write_slide(file, plan, tiles, tile_microns=tile_microns, microns=microns, **layout)
