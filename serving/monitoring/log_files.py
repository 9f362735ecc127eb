"""The files of a request log, which several servers may share a folder for."""

import contextlib
import os
import re
import secrets
from datetime import UTC, datetime
from pathlib import Path

from histoline.common.errors import writing_to
from histoline.serving.monitoring.log_settings import LogSettings

# The limit is kept by removing whole files, so it is spread over this many.
FILES = 16
PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700


class LogFiles:
    """Appends to a file of its own, and removes the oldest of any server's. For one thread."""

    def __init__(self, settings: LogSettings) -> None:
        self._settings, self._file_bytes = settings, settings.most_bytes // FILES
        self._names = re.compile(
            rf"{re.escape(settings.prefix)}-\d{{8}}T\d{{6}}Z-[0-9a-f]{{12}}\.tfrecord"
        )
        self._path: Path | None = None
        with writing_to(settings.folder):  # So that a wrong folder stops the server's start.
            self._new_file().unlink()

    def append(self, record: bytes) -> None:
        """Raises OSError, and then leaves no part of the record."""
        if not (self._path and self._has_room(self._path, len(record))):
            self._path = self._new_file()
            self._make_room(max(self._file_bytes, len(record)))
        # Not "ab", which would make a file that is not private if this one has just been removed.
        with self._path.open("r+b", buffering=0) as file:
            size, left = file.seek(0, os.SEEK_END), memoryview(record)
            try:
                while left:
                    left = left[file.write(left) :]
            except OSError:
                file.truncate(size)
                raise

    def _has_room(self, path: Path, more: int) -> bool:
        try:
            size = path.stat().st_size
        except FileNotFoundError:
            return False
        return not size or size + more <= self._file_bytes

    def _new_file(self) -> Path:
        folder, now = self._settings.folder, datetime.now(UTC)
        folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        name = f"{self._settings.prefix}-{now:%Y%m%dT%H%M%SZ}-{secrets.token_hex(6)}.tfrecord"
        (folder / name).touch(PRIVATE_FILE, exist_ok=False)
        return folder / name

    def _make_room(self, wanted: int) -> None:
        found = []
        for path in self._settings.folder.iterdir():
            if self._names.fullmatch(path.name) and path != self._path:
                with contextlib.suppress(FileNotFoundError):  # Another server removed it.
                    found.append((path.stat(), path))
        for status, path in sorted(found, key=lambda each: -each[0].st_mtime_ns):
            if (wanted := wanted + status.st_size) > self._settings.most_bytes:
                path.unlink(missing_ok=True)
