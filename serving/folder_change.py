"""Adds, moves and removes versions on a disk, each by one rename."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from histoline.common.atomic import take_lock
from histoline.common.errors import writing_to
from histoline.serving.layout import STAGING


class FolderChange:
    def __init__(self, base: Path) -> None:
        self._base = base

    def begun(self) -> contextlib.AbstractContextManager[object]:
        with writing_to(self._base):
            self._base.mkdir(parents=True, exist_ok=True)
            # Beside the folder, which scripts expect to hold nothing but numbers.
            base = self._base.resolve()
            return take_lock(base.with_name(f".{base.name}.lock"))

    @contextlib.contextmanager
    def adding(self, target: Path) -> Iterator[Path]:
        staging = self._base / STAGING
        shutil.rmtree(staging, ignore_errors=True)
        try:
            yield staging
            for path in [*staging.rglob("*"), staging]:
                _flush(path)
            self.move(staging, target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def move(self, source: Path, target: Path) -> None:
        target.parent.mkdir(exist_ok=True)
        source.rename(target)
        for folder in {target.parent, source.parent}:
            _flush(folder)

    @staticmethod
    def remove(path: Path) -> None:
        if path.is_symlink() or not path.is_dir():
            path.unlink()
            return
        # Renamed first, so that no server or cache ever sees a part of it.
        shutil.rmtree(aside := path.with_name(STAGING), ignore_errors=True)
        shutil.rmtree(path.rename(aside))

    def give_notice(self, version: Path) -> None:
        """Servers of a folder need none."""


def _flush(path: Path) -> None:
    if sys.platform == "win32":  # It cannot open a folder, or flush what is open for reading.
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
