"""Gives each tile the class of the outlines that cover it."""

from collections import defaultdict

import numpy as np
import shapely
from numpy.typing import NDArray

from histoline.datasets.outlines.overlaps import class_shapes
from histoline.datasets.outlines.regions import Outlines
from histoline.datasets.outlines.shapes import Points, Shape, areas_of
from histoline.imaging.slides import Tiling

type Floats = NDArray[np.float64]

UNOUTLINED, MIXED = -1, -2
# Shares of a tile: what its own class must cover, and what all the others may.
LEAST_COVER, MOST_OF_OTHERS = 0.75, 0.05
# Less than this is the rounding of a sum.
TOUCHED = 1e-6


def tile_classes(outlines: Outlines, tiling: Tiling) -> NDArray[np.int16]:
    """[rows, columns]: an index into `outlines.classes`, UNOUTLINED or MIXED.

    Tissue that is marked to be ignored is MIXED, so that it is never taken for normal.
    """
    merged, classes = defaultdict[str | None, dict[int, Shape]](dict), outlines.classes
    for label, shape in class_shapes(outlines).items():
        merged[outlines.meaning(label)][classes.index(label) if label else MIXED] = shape
    found = np.full((tiling.rows, tiling.columns), MIXED, np.int16)
    most, total = np.zeros((2, *found.shape))
    for shapes in merged.values():
        cover, indices = _merged_cover(shapes, tiling)
        found = np.where(cover > most, indices, found)
        most, total = np.maximum(most, cover), total + cover
    found[(most < LEAST_COVER - TOUCHED) | (total - most > MOST_OF_OTHERS + TOUCHED)] = MIXED
    found[total < TOUCHED] = UNOUTLINED
    return found


def _merged_cover(shapes: dict[int, Shape], tiling: Tiling) -> tuple[Floats, NDArray[np.int16]]:
    """How much of each tile these classes cover together, and which of them covers most."""
    most = np.zeros((tiling.rows, tiling.columns))
    indices = np.zeros(most.shape, np.int16)
    for index, shape in shapes.items():
        cover = tile_cover(shape, tiling)
        indices[cover > most], most = index, np.maximum(most, cover)
    if len(shapes) > 1:
        most = tile_cover(shapely.union_all(list(shapes.values())), tiling)
    return most, indices


def tile_cover(shape: Shape, tiling: Tiling) -> Floats:
    """[rows, columns]: the exact share of each tile that lies in `shape`."""
    slide = tiling.slide
    left, right = _spans(slide.width, tiling.step[0])
    top, bottom = _spans(slide.height, tiling.step[1])
    xs, ys = np.union1d(left, right), np.union1d(top, bottom)
    # The area of the shape above and to the left of each corner of a tile.
    sums = np.pad(_cell_areas(shape, xs, ys).cumsum(axis=0).cumsum(axis=1), (1, 0))
    rows = sums[ys.searchsorted(bottom)] - sums[ys.searchsorted(top)]
    areas = rows[:, xs.searchsorted(right)] - rows[:, xs.searchsorted(left)]
    return areas / np.outer(bottom - top, right - left)


def _spans(side: int, step: int) -> tuple[Floats, Floats]:
    """Where tiles start and end. The last is read as the whole tile that ends at the edge."""
    ends = np.minimum(np.arange(step, side + step, step, dtype=np.float64), side)
    return np.maximum(ends - step, 0), ends


def _cell_areas(shape: Shape, xs: Floats, ys: Floats) -> Floats:
    """The area of `shape` in each cell of a grid, in time that grows with its outline alone.

    Each piece of the outline adds or takes away, by its direction, the strip on its right.
    """
    starts, ends = _pieces(*_edges(shape), xs, ys)
    (x, y), heights = (starts + ends).T / 2, starts[:, 1] - ends[:, 1]
    is_level = (ys[0] < y) & (y < ys[-1])
    x, y, heights = x[is_level].clip(xs[0], xs[-1]), y[is_level], heights[is_level]
    cells = ys.searchsorted(y) - 1, xs[1:-1].searchsorted(x)
    strips, short = np.zeros((2, len(ys) - 1, len(xs) - 1))
    np.add.at(strips, cells, heights)
    np.add.at(short, cells, heights * (x - xs[cells[1]]))
    return strips.cumsum(axis=1) * np.diff(xs) - short


def _edges(shape: Shape) -> tuple[Points, Points]:
    """Their starts and ends, with holes running the other way round."""
    polygons = shapely.orient_polygons(np.array(areas_of(shape), object))
    points, rings = shapely.get_coordinates(shapely.get_rings(polygons), return_index=True)
    is_edge = rings[:-1] == rings[1:]
    return points[:-1][is_edge], points[1:][is_edge]


def _pieces(starts: Points, ends: Points, xs: Floats, ys: Floats) -> tuple[Points, Points]:
    """The edges, cut wherever they cross a line of the grid."""
    every = np.arange(len(starts))
    edges, along = [every, every], [np.zeros(len(every)), np.ones(len(every))]
    for a, b, lines in zip(starts.T, ends.T, (xs, ys), strict=True):
        first = lines.searchsorted(np.minimum(a, b), "right")
        counts = np.maximum(lines.searchsorted(np.maximum(a, b)) - first, 0)
        edge = np.repeat(every, counts)
        crossed = lines[np.arange(len(edge)) + (first - counts.cumsum() + counts)[edge]]
        edges.append(edge)
        along.append((crossed - a[edge]) / (b - a)[edge])
    edge, share = np.concatenate(edges), np.concatenate(along)
    order = np.lexsort((share, edge))
    edge, share = edge[order], share[order, None]
    points, is_piece = starts[edge] + share * (ends - starts)[edge], edge[:-1] == edge[1:]
    return points[:-1][is_piece], points[1:][is_piece]
