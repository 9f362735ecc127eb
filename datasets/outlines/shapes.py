"""Makes valid shapes of the points that outlining programs save."""

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from histoline.common.errors import InputError

type Points = NDArray[np.float64]
type Shape = shapely.Geometry

NOTHING = shapely.Polygon()
OPEN_LINE: Shape = shapely.LineString()  # No area either, but one may have been meant.
FARTHEST = 1e9
# A ring this many times as long as it is wide crosses itself too often to mend in good time.
MOST_WINDING = 300
ELLIPSE_POINTS, SPLINE_POINTS = 720, 16


def as_points(values: ArrayLike) -> Points:
    """[N, 2], without any third coordinate."""
    try:
        points = np.array(values, np.float64)
        points = points[:, :2].reshape(len(points), 2) if points.size else np.empty((0, 2))
    except (IndexError, OverflowError, TypeError, ValueError) as error:
        raise InputError("its coordinates are not pairs of numbers") from error
    if not (np.abs(points) < FARTHEST).all():
        raise InputError("one of its coordinates is missing, or is no place on a slide")
    return points


def polygon(shell: Points, *holes: Points) -> Shape:
    """All that the ring encloses, also where it crosses itself. Empty if that is nothing."""
    if len(shell) < 3:
        return NOTHING
    shape = shapely.Polygon(shell, [hole for hole in holes if len(hole) >= 3])
    if shape.exterior.length > MOST_WINDING * np.ptp(shell, axis=0).sum():
        raise InputError("its points are not in order along an outline")
    if shape.is_valid:
        return shape
    return shapely.make_valid(shape, method="structure", keep_collapsed=False)


def rectangle(points: Points) -> Shape:
    """From two opposite corners, or from all of them."""
    return polygon(points[[[0, 0], [1, 0], [1, 1], [0, 1]], [0, 1]] if len(points) == 2 else points)


def ellipse(points: Points) -> Shape:
    """From the corners of the box around it, or from points along it."""
    if len(points) not in (2, 4):
        return polygon(points)
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_POINTS, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return polygon(points.min(axis=0) + (circle + 1) / 2 * np.ptp(points, axis=0))


def spline(points: Points) -> Shape:
    """The closed centripetal Catmull-Rom curve through the points, as ASAP shows it."""
    points = points[(points != np.roll(points, 1, axis=0)).any(axis=1)]
    if len(points) < 3:
        return NOTHING
    ahead = np.roll(points, -1, axis=0) - points
    span = np.sqrt(np.hypot(*ahead.T))[:, None]
    behind, last_span = np.roll(ahead, 1, axis=0), np.roll(span, 1, axis=0)
    slope = behind / last_span + ahead / span - (behind + ahead) / (last_span + span)
    leaving, arriving = slope * span, np.roll(slope, -1, axis=0) * span
    t = np.arange(SPLINE_POINTS)[:, None, None] / SPLINE_POINTS
    curve = points + t * (t * (3 - 2 * t) * ahead + (1 - t) * ((1 - t) * leaving - t * arriving))
    return polygon(curve.transpose(1, 0, 2).reshape(-1, 2))


def areas_of(shape: Shape) -> list[shapely.Polygon]:
    """Its separate polygons, without the lines and points that cutting can leave."""
    if isinstance(shape, shapely.Polygon):
        return [shape] if shape.area else []
    return [area for part in getattr(shape, "geoms", ()) for area in areas_of(part)]
