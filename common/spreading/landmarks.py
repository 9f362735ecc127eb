"""A few of the data's files, by which to tell at once that a worker does not see it."""

import math
import os
from collections.abc import Iterable

from histoline.common.locations import is_url

MOST = 100


def landmarks(locations: Iterable[str]) -> tuple[str, ...]:
    """One for each folder, within reason. A bucket needs none: its faults are never skipped."""
    local = (location for location in locations if not is_url(location))
    files = sorted({os.path.dirname(file): file for file in local}.values())
    some = files[:: math.ceil(len(files) / MOST) or 1] + files[-1:]
    return tuple(filter(is_readable, dict.fromkeys(some)))


def is_readable(file: str) -> bool:
    return os.access(file, os.R_OK)
