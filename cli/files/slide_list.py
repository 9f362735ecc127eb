"""From the paths that `histoline slide` is given to its slides."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from histoline.imaging.fingerprint import fingerprint
from histoline.serving.slides.record import Source


@dataclass(frozen=True)
class Listed:
    source: Source
    stem: str  # For its folder.

    def fingerprint(self) -> str:
        return fingerprint(Path(self.source.file))


def list_slides(paths: Sequence[Path]) -> list[Listed]:
    """A slide that is named twice counts once."""
    slides: dict[str, Listed] = {}
    for path in paths:
        source = Source(name=str(path), file=os.path.abspath(path))
        slides.setdefault(os.path.realpath(path), Listed(source, path.stem))
    return list(slides.values())
