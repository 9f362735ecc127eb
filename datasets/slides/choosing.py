"""Decides what becomes of each tile of a slide: its class, or the reason to leave it out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from histoline.datasets.outlines.checks import require_on_tissue
from histoline.datasets.outlines.covering import MIXED, tile_classes
from histoline.datasets.outlines.regions import Outlines
from histoline.datasets.slides.counts import REASONS
from histoline.datasets.slides.cutting import CLEAN, UNREAD, Place, Tissue
from histoline.datasets.slides.rows import SlideRow, Verdict
from histoline.imaging.quality import FAULTS
from histoline.imaging.slides import Tiling

type Codes = NDArray[np.int32]

NO_VERDICT = -1
GLASS, PEN, UNOUTLINED, ON_A_BORDER, UNWANTED, OVER_THE_CAP = (
    REASONS.index(reason)
    for reason in ("glass", "pen", "unoutlined", "mixed", "class left out", "over the cap")
)


@dataclass(frozen=True)
class TileGrid:
    tiling: Tiling
    classes: list[str]
    codes: Codes  # [rows, columns]: an index into `outcomes`.
    verdicts: Codes  # An index into the slide's verdicts, or NO_VERDICT.
    unread: list[Place]  # These have a class, but may yet show a fault.
    stands_for: dict[str, float] = field(default_factory=dict)  # By class, as in TilePlace.

    @property
    def outcomes(self) -> list[str]:
        return [*REASONS, *self.classes]

    def count_used_verdicts(self) -> int:
        return len(set(self.verdicts[self.codes >= len(REASONS)].tolist()) - {NO_VERDICT})

    def counts(self) -> tuple[dict[str, int], dict[str, int]]:
        """The tiles that are kept, by class, and those that are left out, by reason."""
        counts = np.bincount(self.codes.ravel(), minlength=len(self.outcomes)).tolist()
        kept = dict(zip(self.classes, counts[len(REASONS) :], strict=True))
        return kept, dict(+Counter(dict(zip(REASONS, counts, strict=False))))


def label_tiles(
    rows: Sequence[SlideRow],
    outlines: Outlines | None,
    tiling: Tiling,
    tissue: Tissue,
    *,
    is_diagnosed: bool,
) -> TileGrid:
    """Before any tile is read. `rows` are one slide's."""
    slide, classes = rows[0], sorted({row.label for row in rows})
    by_name = {row.named.casefold(): len(REASONS) + classes.index(row.label) for row in rows}

    def code(name: str | None) -> int:
        return by_name.get(name.casefold(), UNWANTED) if name else UNOUTLINED

    codes = np.full(tissue.chosen.shape, code(slide.rest), np.int32)
    if outlines:
        require_on_tissue(outlines := outlines.on(tiling.slide), tiling, tissue.chosen)
        found = tile_classes(outlines, tiling)
        codes[found == MIXED] = ON_A_BORDER
        codes[found >= 0] = np.array([*map(code, outlines.classes), 0])[found[found >= 0]]
    verdicts = _place_verdicts(slide.verdicts, tiling)
    if slide.verdicts and not is_diagnosed:
        ruled = np.array([code(verdict.label) for verdict in slide.verdicts], np.int32)
        codes = np.where(verdicts == NO_VERDICT, codes, ruled[verdicts])
    codes[~tissue.chosen], codes[tissue.inked] = GLASS, PEN
    return TileGrid(tiling, classes, codes, verdicts, [])


def _place_verdicts(verdicts: Sequence[Verdict], tiling: Tiling) -> Codes:
    """Each is on the tiles whose centres it holds. The later of two wins."""
    found = np.full((tiling.rows, tiling.columns), NO_VERDICT, np.int32)
    sides = zip((tiling.slide.width, tiling.slide.height), tiling.step, strict=True)
    starts = [(np.arange(0, side, step), side, step) for side, step in sides]
    xs, ys = ((start + np.minimum(start + step, side)) / 2 for start, side, step in starts)
    for index, (left, top, width, height) in enumerate(verdict.box for verdict in verdicts):
        down, across = ys.searchsorted([top, top + height]), xs.searchsorted([left, left + width])
        found[slice(*down), slice(*across)] = index
    return found


def sample_tiles(grid: TileGrid, known: NDArray[np.int8], cap: int) -> TileGrid:
    """Each class's first `cap` clean tiles, in an order that depends on their places alone.

    So the sample is uniform, whatever the cache holds, and changes little with the outlines.
    """
    codes, states = grid.codes.ravel().copy(), known.ravel()
    (places,) = np.nonzero(codes >= len(REASONS))
    rows, columns = np.divmod(places, grid.tiling.columns)
    has_no_verdict = grid.verdicts.ravel()[places] == NO_VERDICT
    places = places[np.lexsort((_lots(columns, rows), has_no_verdict))]
    stands_for = {}
    for code in np.unique(codes[places]):
        own = places[codes[places] == code]
        is_usable = np.isin(states[own], (CLEAN, UNREAD))
        is_reached = np.cumsum(is_usable) - is_usable < cap
        faulty = own[is_reached & ~is_usable]
        codes[faulty] = np.array([REASONS.index(fault) for fault in FAULTS])[states[faulty]]
        codes[own[~is_reached]] = OVER_THE_CAP
        stands_for[grid.outcomes[code]] = len(own) / int(is_reached.sum())
    sampled = codes.reshape(known.shape)
    unread = np.argwhere((sampled >= len(REASONS)) & (known == UNREAD)).tolist()
    places_to_read = [(column, row) for row, column in unread]
    return TileGrid(grid.tiling, grid.classes, sampled, grid.verdicts, places_to_read, stands_for)


def _lots(columns: NDArray[np.intp], rows: NDArray[np.intp]) -> NDArray[np.uint64]:
    """A random number for each place: SplitMix64's mixing, which no library's version changes."""
    lots = (rows.astype(np.uint64) << np.uint64(32)) + columns.astype(np.uint64)
    lots += np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        lots = (lots ^ (lots >> np.uint64(shift))) * np.uint64(factor)
    return lots ^ (lots >> np.uint64(31))
