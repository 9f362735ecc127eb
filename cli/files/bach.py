"""The submission file for part A of the BACH challenge: each test photo's number, and its class."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from histoline.common.errors import InputError
from histoline.common.spreadsheet import csv_bytes
from histoline.pipeline.outputs import Kind, start_of

CODES = {"normal": 0, "benign": 1, "insitu": 2, "invasive": 3}
SUBMISSION = Kind(
    "an earlier submission",
    lambda file: bool(re.fullmatch(r"case,class(\r?\n\d+,[0-3])*\s*", start_of(file))),
)


def case_numbers(files: list[Path]) -> dict[Path, int]:
    """From names such as test17.tif."""
    found = {file: re.fullmatch(r"\D*(\d+)", file.stem) for file in files}
    numbers = {file: int(match[1]) for file, match in found.items() if match}
    counts = Counter(numbers.values())
    if unusable := [str(file) for file in files if counts[numbers.get(file, -1)] != 1]:
        heading = "--bach needs a number of its own in each name, as in test17.tif. Not so in:"
        raise InputError.listing(heading, unusable)
    return numbers


def class_codes(classes: Iterable[str]) -> dict[str, int]:
    codes = {name: CODES.get(re.sub("[^a-z]|carcinoma", "", name.lower()), -1) for name in classes}
    if sorted(codes.values()) != sorted(CODES.values()):
        raise InputError(
            "--bach needs a model of the classes Normal, Benign, InSitu and Invasive, and this one "
            f"has {', '.join(codes)}"
        )
    return codes


def submission(codes: Mapping[int, int]) -> bytes:
    return csv_bytes([("case", "class"), *sorted(codes.items())])
