"""Writes CSV files in which users' text stays text when a spreadsheet opens them."""

import csv
import io
import itertools
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import TextIO

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


type Cell = str | float | Decimal | None


def write_csv(path: Path, header: Sequence[Cell], rows: Iterable[Sequence[Cell]]) -> None:
    write_table(path, itertools.chain([header], rows))


def write_table(path: Path, rows: Iterable[Sequence[Cell]]) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file:
        write_rows(file, rows)


def csv_bytes(rows: Iterable[Sequence[Cell]]) -> bytes:
    write_rows(text := io.StringIO(newline=""), rows)
    return text.getvalue().encode("utf-8", "surrogateescape")


def write_rows(file: TextIO, rows: Iterable[Sequence[Cell]]) -> None:
    csv.writer(file).writerows(map(_inert, row) for row in rows)


def as_typed(cell: str) -> str:
    """Takes off the apostrophe that keeps a cell from being a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def _inert(cell: Cell) -> Cell:
    if isinstance(cell, float):
        return f"{cell:.9g}"  # Enough digits to restore a float32 exactly.
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
