"""A few numbers for each tile of a slide, as grids of its rows and columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from histoline.imaging.class_map import NOT_CLASSIFIED
from histoline.imaging.slides import Pair
from histoline.serving.slides.record import Box, Grid

type Place = tuple[int, int]  # A tile's column and row.


@dataclass(frozen=True)
class Findings:
    grid: Grid
    microns: Pair  # For each full-size pixel, across and down.
    classes: list[str]
    found: NDArray[np.int16]  # The index of its class.
    confidence: NDArray[np.float32]  # That class's probability.
    flagged: NDArray[np.bool_]
    counted: NDArray[np.bool_]  # Classified, and not left out.
    shares: NDArray[np.float32]  # In the slide's call.

    @classmethod
    def blank(cls, grid: Grid, microns: Pair, classes: list[str]) -> Self:
        shape = -(-grid.height // grid.step[1]), -(-grid.width // grid.step[0])
        return cls(
            grid,
            microns,
            classes,
            found=np.full(shape, NOT_CLASSIFIED, np.int16),
            confidence=np.zeros(shape, np.float32),
            flagged=np.zeros(shape, bool),
            counted=np.zeros(shape, bool),
            shares=np.zeros(shape, np.float32),
        )

    def box(self, column: int, row: int, columns: int = 1, rows: int = 1) -> Box:
        """Of a block of tiles, cut off at the slide's edge."""
        (across, down), grid = self.grid.step, self.grid
        left, top = column * across, row * down
        width, height = (
            min(columns * across, grid.width - left),
            min(rows * down, grid.height - top),
        )
        return left, top, width, height

    def best(self, among: NDArray[np.bool_], count: int, *keys: NDArray[np.generic]) -> list[Place]:
        """Those that are highest in the first key, then in the next."""
        order = np.lexsort([-key[among].astype(np.float32) for key in reversed(keys)])[:count]
        rows, columns = np.divmod(np.flatnonzero(among)[order], among.shape[1])
        return list(zip(columns.tolist(), rows.tolist(), strict=True))
