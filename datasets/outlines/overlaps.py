"""Settles what is left of regions that lie over one another."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from histoline.datasets.outlines.regions import Outlines, Region
from histoline.datasets.outlines.shapes import Shape, areas_of

# A region is inside another if this much of it is. A line that is drawn by hand strays.
INSIDE = 0.9


def without_negatives(regions: Sequence[Region], negatives: Sequence[Shape]) -> list[Region]:
    """A region that was drawn inside a negative one is an island, and stays."""
    tree, left = shapely.STRtree(negatives), []
    for region in regions:
        near = tree.geometries[tree.query(region.shape, "intersects")]
        cuts = [each for each in near if not _is_island(region.shape, each)]
        left.append(replace(region, shape=_less(region.shape, cuts)))
    return left


def _is_island(shape: Shape, negative: Shape) -> bool:
    is_smaller = round(shape.area) <= round(negative.area)
    return is_smaller and shape.intersection(negative).area >= INSIDE * shape.area


def _less(shape: Shape, cuts: Sequence[Shape]) -> Shape:
    return shape.difference(shapely.union_all(cuts)) if cuts else shape


def class_shapes(outlines: Outlines) -> dict[str | None, Shape]:
    """All of each class. A region inside one of another class is cut out of that one.

    Regions that overlap in part both keep the overlap, which makes its tiles mixed.
    """
    parts = [(each.label, part) for each in outlines.regions for part in areas_of(each.shape)]
    meanings = np.array([outlines.meaning(label) for label, _ in parts], object)
    tree = shapely.STRtree([part for _, part in parts])
    areas, pieces = shapely.area(tree.geometries), defaultdict[str | None, list[Shape]](list)
    for index, (label, part) in enumerate(parts):
        near = tree.query(part)
        rivals = near[(meanings[near] != meanings[index]) & (areas[near] < INSIDE * areas[index])]
        pieces[label] += areas_of(_less(part, _inside(part, tree.geometries[rivals])))
    return {label: shapely.disjoint_subset_union_all(each) for label, each in pieces.items()}


def _inside(outer: Shape, shapes: Sequence[Shape]) -> list[Shape]:
    """Cutting is slow for an outline of many points, so only shapes on its edge are cut."""
    if len(shapes):
        shapely.prepare(outer)
    return [
        each
        for each in shapes
        if outer.covers(each)
        or (outer.intersects(each) and outer.intersection(each).area >= INSIDE * each.area)
    ]
