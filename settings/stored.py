"""A run's config.yaml. It lists every setting, so only those edited since count as the user's."""

import ast
import re
from collections.abc import Mapping

from histoline.common.digests import short_digest

HEADING = "# To repeat this run: histoline run DATA --out DIR --config THIS_FILE"
MARKS = "# A mark of each value as it was written, to tell which are edited later:"
# Settings that the first release lacked, each with the value that gives what it did.
ADDED = {
    "model.invariance": 0.0,
    "model.depth": None,
    "model.scale": 1.0,
    "training.warmup": 0,
    "training.averaging": False,
    "training.keep": "best",
    "training.fall_back": False,
    "augmentation.crop": None,
    "augmentation.colour": 0,
    "augmentation.focus": 0,
}


def stored_text(data: str, body: str, values: Mapping[str, object]) -> str:
    """`values` is `body` as it reads back, by dotted key."""
    marks = " ".join(_mark(key, value) for key, value in values.items())
    return f"{HEADING}\n# DATA was {data!r}\n{body}{MARKS}\n# {marks}\n"


def data_in(text: str) -> str | None:
    """The data that the file was stored with. None where its comments have been dropped."""
    found = re.search(r"""^# DATA was (['"].*['"])$""", text, re.MULTILINE)
    return ast.literal_eval(found[1]) if found else None


def users_keys(text: str, values: Mapping[str, object], *, is_complete: bool) -> frozenset[str]:
    """Those of a file's `values` that its user wrote."""
    if found := re.search(f"{re.escape(MARKS)}\\s*#(.*)", text):
        marks = found[1].split()
        return frozenset(key for key, value in values.items() if _mark(key, value) not in marks)
    # Written before there were marks, or by a program that drops comments.
    return frozenset() if HEADING in text or is_complete else frozenset(values)


def _mark(key: str, value: object) -> str:
    return short_digest(repr((key, value)), 6)
