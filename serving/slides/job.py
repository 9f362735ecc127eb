"""One slide's work, and the place for its results."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from histoline.common.display import StepLine
from histoline.common.locations import is_url
from histoline.serving.slides.record import Options, Source

EMBEDDINGS_FILE = "embeddings.h5"  # In a draft.

type Steps = Callable[[str], contextlib.AbstractContextManager[StepLine]]


@dataclass(frozen=True)
class Job:
    source: Source
    fingerprint: str
    stamp: str
    options: Options


@dataclass(frozen=True)
class Draft:
    """Where a slide's results are put together."""

    name: str  # What other programs call the slide.
    home: Path  # Where they are to go.
    folder: Path
    partial_table: Path  # It stays if the slide fails.
    save_map: Callable[[Image.Image, Path], None]


def relative_file(source: Source, folder: Path) -> str:
    if is_url(source.file):
        return source.file
    try:
        return os.path.relpath(source.file, os.path.realpath(folder))
    except ValueError:  # On Windows, they are on two drives.
        return source.file
