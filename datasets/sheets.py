"""Reads a CSV, TSV or xlsx file as rows of text."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from histoline.common.errors import InputError
from histoline.common.spreadsheet import as_typed
from histoline.datasets.storage import read_bytes

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
DELIMITERS = ",;\t"
MAX_ROWS = 2_000_000
MAX_COLUMNS = 1000

# Each row with its number as the user's editor shows it.
type Rows = Iterator[tuple[int, list[str]]]


def is_manifest(location: str) -> bool:
    return location.lower().endswith(SUFFIXES)


def is_workbook(location: str) -> bool:
    return location.lower().endswith(".xlsx")


def readings(location: str) -> Iterator[Rows]:
    """The ways to read a file: each sheet, or each delimiter. The caller knows the right header."""
    data = read_bytes(location)
    if is_workbook(location):
        yield from map(_sheet_rows, _visible_sheets(data))
        return
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not UTF-8. Save the file as CSV UTF-8, or xlsx"
        ) from error
    for delimiter in DELIMITERS:
        yield _text_rows(text, delimiter)


def _text_rows(text: str, delimiter: str) -> Rows:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        start = 1
        for cells in reader:
            yield _checked(start), [as_typed(cell.strip()) for cell in cells]
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"row {start} cannot be read ({error}). Is a quote left open?") from error


def _visible_sheets(data: bytes) -> list[Any]:
    import openpyxl  # Slow to load, and most data has no use for it.

    try:
        workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, OSError) as error:
        raise InputError("not a readable xlsx workbook") from error
    return [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]


def _sheet_rows(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # Some programs record them wrongly, which would drop rows.
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        yield _checked(number), [_as_shown(cell) for cell in cells[:MAX_COLUMNS]]


def _as_shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # Patient 007, typed as a number.
    return "" if value is None else as_typed(str(value).strip())


def _checked(row: int) -> int:
    if row > MAX_ROWS:
        raise InputError(f"longer than the limit of {MAX_ROWS:,} rows")
    return row
