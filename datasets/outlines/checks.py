"""Refuses outlines that cannot be what their author meant, and says which and why."""

import re
from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray

from histoline.common.errors import InputError
from histoline.common.wording import counted
from histoline.datasets.outlines.regions import Outlines, Region
from histoline.datasets.outlines.shapes import Points, Shape
from histoline.imaging.slides import Tiling

type Grid = NDArray[np.bool_]

# Shares of a region. People draw loosely: past the slide's edge, and around a thin core.
LEAST_ON_SLIDE, LEAST_ON_TISSUE = 0.5, 0.1
# Of all regions, for another scale to be suggested.
GOOD_FIT = 0.8
SCALES = 2, 4, 8, 16, 32, 64, 1 / 2, 1 / 4
MOST_SAMPLES_ACROSS = 48
SHOWN = 5
# Classes that are outlined on glass on purpose.
NOT_TISSUE = re.compile(
    r"(?<![a-z])(back(ground)?|blank|empty|glass|ink|pen|white ?space)(?![a-z])"
)
LOOK = "`histoline data inspect` with --pictures DIR draws them on the slide."


def require_named(outlines: Outlines) -> None:
    unnamed = [
        region
        for region in outlines.regions
        if region.is_unnamed and str(region.label).casefold() not in outlines.label_map
    ]
    if unnamed:
        labels = sorted({str(region.label) for region in unnamed})
        settings = " ".join(f"--set data.label_map.{label}=CLASS" for label in labels)
        raise _refusal(
            f"{outlines.location}: {counted(len(unnamed), 'region has', 'regions have')} no class",
            unnamed,
            f"Give each a class in {outlines.program}, or pass {settings}. With null for CLASS, "
            "they are left out.",
        )


def require_on_tissue(outlines: Outlines, tiling: Tiling, chosen: Grid) -> None:
    """`outlines` are on the slide already, and `chosen` is which of its tiles have tissue."""
    regions = [each for each in outlines.regions if _needs_tissue(outlines.meaning(each.label))]
    samples = [_samples(each.shape, min(tiling.step)) for each in regions]
    slide, tile_area = tiling.slide, tiling.step[0] * tiling.step[1]
    outside = f"outside {slide.file.name}, which is {slide.width:,} x {slide.height:,} pixels"
    for grid, least, fault in (
        (np.ones_like(chosen), LEAST_ON_SLIDE, outside),
        (chosen, LEAST_ON_TISSUE, f"off the tissue of {slide.file.name}"),
    ):
        shares = (_share_on(grid, tiling, points) for points in samples)
        astray = [each for each, share in zip(regions, shares, strict=True) if share < least]
        # A stray click is smaller than a tile, and labels none.
        if 2 * len(astray) > len(regions) or any(each.shape.area >= tile_area for each in astray):
            verb = "lies" if len(astray) == 1 else "lie"
            raise _refusal(
                f"{outlines.location}: {len(astray):,} of {counted(len(regions), 'region')} "
                f"{verb} {fault}",
                astray,
                f"{_likely_cause(samples, tiling, chosen, len(astray))} {LOOK}",
            )


def _needs_tissue(meaning: str | None) -> bool:
    return meaning is not None and not NOT_TISSUE.search(meaning)


def _samples(shape: Shape, step: int) -> Points:
    """Points spread evenly over the shape, about four to a tile, and never none."""
    corner, far = np.reshape(shape.bounds, (2, 2))
    counts = np.clip(np.ceil(2 * (far - corner) / step), 1, MOST_SAMPLES_ACROSS).astype(int)
    points = corner + (np.indices(counts).reshape(2, -1).T + 0.5) * (far - corner) / counts
    shapely.prepare(shape)
    points = points[shapely.contains_xy(shape, points)]
    return points if len(points) else shapely.get_coordinates(shape.point_on_surface())


def _share_on(grid: Grid, tiling: Tiling, points: Points) -> float:
    is_inside = ((points >= 0) & (points < (tiling.slide.width, tiling.slide.height))).all(axis=1)
    columns, rows = (points[is_inside] // tiling.step).astype(int).T
    return float(grid[rows, columns].sum() / len(points))


def _likely_cause(samples: Sequence[Points], tiling: Tiling, chosen: Grid, astray: int) -> str:
    if not chosen.any():
        return "No tissue was found on the slide."
    if 2 * astray <= len(samples):
        return (
            "If the file is this slide's, delete or move those regions, or leave their class out "
            "with --set data.label_map.CLASS=null."
        )
    points, corner = np.concatenate(samples), (tiling.slide.left, tiling.slide.top)
    if any(_share_on(chosen, tiling, points + np.multiply(corner, s)) > GOOD_FIT for s in (1, -1)):
        return (
            f"They would fit if moved by the scanned part's corner, x={corner[0]}, y={corner[1]}. "
            "Use the file that the outlining program saved, and not a converted one."
        )
    for scale in SCALES:
        if _share_on(chosen, tiling, scale * points) > GOOD_FIT:
            return (
                f"They would fit at {scale:g} times their size, so they may have been drawn on "
                "another level or another scan. Save them in this slide's full-size pixels."
            )
    return "Check that they were drawn on this slide, in its full-size pixels."


def _refusal(heading: str, regions: Sequence[Region], advice: str) -> InputError:
    more = [f"and {len(regions) - SHOWN:,} more"] * (len(regions) > SHOWN)
    return InputError.listing(
        f"{heading}:", [*(f"  {each}" for each in [*regions[:SHOWN], *more]), advice]
    )
