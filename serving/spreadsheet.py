"""Writes CSV files in which users' text stays text when a spreadsheet opens them."""

import csv
import io
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# The column in which a review's manifest keeps each label that it replaced.
FORMER_LABEL = "label_before_review"
NO_FORMER_LABEL = "(unlabelled)"
# In a manifest, the split of a separate test set, which `data.test` would otherwise name.
EXTERNAL = "external"

# What spreadsheets and R write for a missing value.
MISSING = {"", "NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null"}

type Cell = str | float | None


def write_csv(path: Path, header: Sequence[Cell], rows: Iterable[Sequence[Cell]]) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file:
        write_rows(file, itertools.chain([header], rows))


def csv_bytes(rows: Iterable[Sequence[Cell]]) -> bytes:
    write_rows(text := io.StringIO(newline=""), rows)
    return text.getvalue().encode("utf-8", "surrogateescape")


def write_rows(file: TextIO, rows: Iterable[Sequence[Cell]]) -> None:
    csv.writer(file).writerows(map(_inert, row) for row in rows)


def as_typed(cell: str) -> str:
    """Takes off the apostrophe that keeps a cell from being a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def as_manifest_cell(text: str | None) -> str | None:
    """The apostrophe keeps a class or a patient named NA from being read as a gap."""
    return f"'{text}" if text and text in MISSING else text


def _inert(cell: Cell) -> Cell:
    if isinstance(cell, float):
        return f"{cell:.9g}"  # Enough digits to restore a float32 exactly.
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
