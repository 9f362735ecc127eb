"""Reads an objective's magnification as people write it."""

import re


def read_magnification(text: str) -> int | None:
    """`40X`, `40x`, `x40`, `40` and a spreadsheet's `40.0`."""
    match = re.fullmatch(r"[x\u00d7]? ?(\d{1,4})([.,]0+)? ?[x\u00d7]?", text.strip(), re.IGNORECASE)
    return int(match[1]) if match else None
