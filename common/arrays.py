"""A list of arrays in one file, which is replaced whole."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from histoline.common.atomic import write_atomically


def write_arrays(file: Path, arrays: Sequence[np.ndarray]) -> None:
    content = io.BytesIO()
    np.savez(content, *arrays)
    write_atomically(file, content.getvalue())


def read_arrays(file: Path) -> list[np.ndarray]:
    with np.load(file) as stored:
        return list(stored.values())
