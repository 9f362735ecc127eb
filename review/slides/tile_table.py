"""A slide's tiles.csv as grids. Only whole columns are read, since it may have 2 million rows."""

import contextlib
import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histoline.common.errors import InputError
from histoline.common.spreadsheet import as_typed
from histoline.imaging.class_map import NOT_CLASSIFIED
from histoline.serving.slides.record import Box, SlideRecord
from histoline.serving.slides.results import TileRow, tile_of

BYTES_AT_ONCE = 2**24


class TileTable:
    def __init__(self, file: Path, record: SlideRecord) -> None:
        self._file, self._step, grid = file, record.grid.step, record.grid
        self._shape = -(-grid.height // grid.step[1]), -(-grid.width // grid.step[0])
        longest = 1 + max(len(name.encode()) for name in record.classes)
        with self._reading():
            self._header, self._starts = self._cells_at(0), _line_starts(file)
            rows = self._columns(x="i4", y="i4", predicted=f"S{longest}", flags="S1", left_out="S1")
            if len(rows) != record.quality.tiles:
                raise ValueError("it has lost or gained rows")
            self._places = rows["y"] // grid.step[1], rows["x"] // grid.step[0]
            self._numbers = self._grid(np.arange(len(rows), dtype=np.int32), -1)
            self.found = self._grid(_indices(rows["predicted"], record.classes), NOT_CLASSIFIED)
            self.left_out = self._grid(rows["left_out"] != b"", False)
            self.flagged = self._grid(rows["flags"] != b"", False) | self.left_out

    def values(self, column: str) -> NDArray[np.float32]:
        """NaN where no tile was classified."""
        with self._reading():
            return self._grid(self._columns(**{column: "f4"})[column], np.nan)

    def row(self, box: Box) -> TileRow | None:
        if (number := self._numbers[box[1] // self._step[1], box[0] // self._step[0]]) < 0:
            return None
        with self._reading():
            cells = self._cells_at(self._starts[number])
            return tile_of(dict(zip(self._header, cells, strict=True)))

    def _grid(self, values: NDArray[Any], elsewhere: float) -> NDArray[Any]:
        grid = np.full(self._shape, elsewhere, values.dtype)
        grid[self._places] = values
        return grid

    def _columns(self, **types: str) -> NDArray[np.void]:
        return np.loadtxt(
            self._file,
            list(types.items()),
            comments=None,
            delimiter=",",
            skiprows=1,
            usecols=[self._header.index(name) for name in types],
            ndmin=1,
            encoding="latin-1",  # A text column then holds the file's own bytes.
            quotechar='"',
        )

    def _cells_at(self, start: int) -> list[str]:
        with self._file.open("rb") as file:
            file.seek(start)
            return next(csv.reader([file.readline().decode("utf-8-sig")]))

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, csv.Error) as error:
            raise InputError(
                f"{self._file} is missing or damaged. Run `histoline slide` again."
            ) from error


def _line_starts(path: Path) -> NDArray[np.intp]:
    """Of every line but the first."""
    starts = []
    with path.open("rb") as file:
        while chunk := file.read(BYTES_AT_ONCE):
            ends = np.flatnonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))
            starts.append(ends + (file.tell() - len(chunk) + 1))
    return np.concatenate(starts)


def _indices(labels: NDArray[np.bytes_], classes: list[str]) -> NDArray[np.int16]:
    indices = np.full(len(labels), NOT_CLASSIFIED, np.int16)
    while len(open_rows := np.flatnonzero(indices == NOT_CLASSIFIED)):
        written = labels[open_rows[0]]
        indices[labels == written] = classes.index(as_typed(written.decode()))
    return indices
