"""Merges the tiles of one class that touch into regions, and measures and ranks them."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from histoline.imaging.class_names import suspicion_of
from histoline.serving.slides.findings import Findings
from histoline.serving.slides.record import Region

type Mask = NDArray[np.bool_]

# Corners count, or a thin deposit that runs aslant would fall into single tiles.
TOUCHING = np.ones((3, 3), bool)
MOST_RANKED = 50


@dataclass(frozen=True)
class Outline:
    region: Region
    shape: shapely.Geometry  # In full-size pixels.


def outlines(findings: Findings, *, has_attention: bool) -> Iterator[Outline]:
    """One at a time, since a noisy slide has very many."""
    for index, label in enumerate(findings.classes):
        numbers, _ = ndimage.label((findings.found == index) & findings.counted, TOUCHING)
        for number, block in enumerate(ndimage.find_objects(numbers), start=1):
            yield _outline(findings, label, block, numbers[block] == number, has_attention)


def _outline(
    findings: Findings, label: str, block: tuple[slice, slice], mask: Mask, has_attention: bool
) -> Outline:
    row, column = block[0].start, block[1].start
    left, top, width, height = box = findings.box(column, row, *mask.shape[::-1])
    across, down = (microns / 1000 for microns in findings.microns)
    if mask.all():
        shape = shapely.box(left, top, left + width, top + height)
        diameter = math.hypot(width * across, height * down)
    else:
        step, corner, end = findings.grid.step, (left, top), (width, height)
        shape = shapely.transform(_merged(mask), lambda xy: np.minimum(xy * step, end) + corner)
        corners = shapely.get_coordinates(shape.convex_hull) * (across, down)
        diameter = np.linalg.norm(corners - corners[:, None], axis=2).max()
    confidence, shares = findings.confidence[block], findings.shares[block]
    weights = np.where(mask, shares if has_attention else confidence, -1)
    peak_row, peak_column = divmod(int(weights.argmax()), mask.shape[1])
    tiles = np.count_nonzero(mask)
    region = Region(
        label=label,
        box=box,
        peak=findings.box(column + peak_column, row + peak_row),
        tiles=tiles,
        area_mm2=shape.area * across * down,
        diameter_mm=diameter,
        confidence=confidence[mask].sum(dtype=float) / tiles,
        attention=shares[mask].sum(dtype=float) if has_attention else None,
    )
    return Outline(region, shape)


def _merged(mask: Mask) -> shapely.Geometry:
    """From its borders alone: a union of the squares takes minutes where there are a million."""
    borders = np.concatenate([_level_borders(mask), _level_borders(mask.T)[..., ::-1]])
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(borders)))
    columns, rows = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(int).T
    parts = faces[mask[rows, columns]]
    return parts[0] if len(parts) == 1 else shapely.multipolygons(parts)


def _level_borders(mask: Mask) -> NDArray[np.intp]:
    """[borders, ends, xy]. One ends where the inside changes sides, so that no two cross."""
    padded = np.zeros(np.add(mask.shape, 2), np.int8)
    padded[1:-1, 1:-1] = mask
    sides = padded[1:] - padded[:-1]
    changes = sides[:, 1:] != sides[:, :-1]
    starts, ends = (np.argwhere(changes & (own != 0)) for own in (sides[:, 1:], sides[:, :-1]))
    return np.stack([starts, ends], axis=1)[..., ::-1]


class RegionTally:
    """Keeps each class's area and largest region, and the most suspicious regions."""

    def __init__(self, classes: list[str], positive_class: str | None) -> None:
        self.areas = dict.fromkeys(classes, 0.0)
        self.largest: dict[str, Region] = {}
        self._suspicion = {name: _suspicion(name, positive_class) for name in classes}
        self._ranked: list[tuple[Any, ...]] = []

    @property
    def ranked(self) -> list[Region]:
        return [entry[-1] for entry in sorted(self._ranked, reverse=True)]

    def add(self, region: Region) -> None:
        label = region.label
        self.areas[label] += region.area_mm2
        if label not in self.largest or region.area_mm2 > self.largest[label].area_mm2:
            self.largest[label] = region
        if suspicion := self._suspicion[label]:
            weight = region.attention or 0, region.area_mm2 * region.confidence
            heapq.heappush(self._ranked, (suspicion, weight, region.peak, region))
            if len(self._ranked) > MOST_RANKED:
                heapq.heappop(self._ranked)


def _suspicion(label: str, positive_class: str | None) -> int:
    return suspicion_of(label) if positive_class is None else int(label == positive_class)
