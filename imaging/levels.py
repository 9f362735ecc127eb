"""Finds by how much each level of a pyramid is reduced.

OpenSlide divides the levels' sizes, which is wrong where a level is padded to whole tiles.
"""

import math
from collections.abc import Sequence
from typing import Any

# Writers round a level's size either way, some of them at every level.
ROUNDING = 2
# A side that is a multiple of this may be padded for JPEG's blocks.
BLOCK = 16


def level_pages(file: Any, sizes: Sequence[tuple[int, int]]) -> dict[int, Any]:
    """By level, but for reduced ones that share their size with another."""
    tiled = [page for page in (each.aspage() for each in file.pages) if page.is_tiled]
    pages = {(page.imagewidth, page.imagelength): page for page in reversed(tiled)}
    return {n: pages[size] for n, size in enumerate(sizes) if not n or sizes.count(size) == 1}


def tiff_reductions(pages: dict[int, Any]) -> dict[int, float]:
    """By level. One whose scale the file leaves open is left out, and a finer one serves for it."""
    found, full = {0: 1.0}, pages[0]
    for level, page in pages.items():
        if level and (
            reduction := _stated(full, page) or _deduced(full, page, max(found.values()))
        ):
            found[level] = reduction
    return found


def whole_reductions(ratios: Sequence[float], side: int) -> dict[int, float]:
    """For other formats, by the shorter side. A ratio of rounded sizes drifts along the longer."""
    return {
        level: round(ratio) if abs(side / round(ratio) - side / ratio) < ROUNDING else ratio
        for level, ratio in enumerate(ratios)
    }


def _stated(full: Any, page: Any) -> float | None:
    """Some writers repeat the full size's resolution on every level."""
    if page.resolutionunit != full.resolutionunit or not page.resolution[0]:
        return None
    ratio = full.resolution[0] / page.resolution[0]
    if math.isclose(ratio, round(ratio), rel_tol=1e-3):
        ratio = round(ratio)
    return ratio if ratio > 1 and _fits(full, page, ratio) else None


def _deduced(full: Any, page: Any, finer: float) -> float | None:
    """The whole number that gives this size. Of close ones, the multiple of the finer level's."""
    near = round(max(full.imagewidth / page.imagewidth, full.imagelength / page.imagelength))
    fitting = [n for n in range(max(2, near // 2), 2 * near + 2) if _fits(full, page, n)]
    if len(fitting) > 1 and fitting[-1] < 4 / 3 * fitting[0]:
        fitting = [n for n in fitting if n % finer == 0]
    return fitting[0] if len(fitting) == 1 else None


def _fits(full: Any, page: Any, reduction: float) -> bool:
    return all(
        least / reduction < own_most + ROUNDING and most / reduction > own_least - ROUNDING
        for (least, most), (own_least, own_most) in zip(_spans(full), _spans(page), strict=True)
    )


def _spans(page: Any) -> list[tuple[int, int]]:
    """Across and down, the least and the most of the page that can be image and not padding."""
    sides = (page.imagewidth, page.tilewidth), (page.imagelength, page.tilelength)
    return [
        (side + 1 - next(unit for unit in (tile, BLOCK, 1) if side % unit == 0), side)
        for side, tile in sides
    ]
