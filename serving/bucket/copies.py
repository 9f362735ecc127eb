"""Copies of a bucket's versions on this disk, where they can be checked and loaded."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from histoline.common import buckets
from histoline.common.atomic import take_lock
from histoline.common.digests import short_digest
from histoline.common.errors import BucketError, InputError
from histoline.model.export.info import NewerFormat
from histoline.model.export.integrity import check_whole
from histoline.serving.bucket.contents import base_of
from histoline.serving.bucket.place import BucketPlace

KEPT_COPIES = 3
LOADING_SECONDS = 600  # Another process may still be reading a copy that it asked for so lately.
KEPT_VERDICTS = 1000
# Not on disk: the fault may have come on the way, and a later process should look again.
_damages: dict[str, InputError] = {}


class Copy:
    """Known by its objects' checksums, so that a version which changes is fetched again."""

    def __init__(self, version: BucketPlace) -> None:
        self._version, self._objects = version, version.objects()
        if not self._objects:
            raise buckets.changed(version.url)
        name = Path(base_of(version.parent).name, version.name)
        states = sorted((path, each.size, each.version) for path, each in self._objects.items())
        self._key = short_digest(repr((str(name), states)), 32)
        self._cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "histoline")
        self._entry = self._cache / "versions" / self._key
        self._verdict, self._folder = self._cache / "whole" / self._key, self._entry / name

    def check(self) -> None:
        """Raises BucketError where it cannot tell, and InputError where the version is damaged."""
        if not self._verdict.exists():
            with self._locked():
                self._fetch()

    def folder(self) -> Path:
        with self._locked():
            self._fetch()
            os.utime(self._entry)
        return self._folder

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            for folder in self._entry.parent, self._verdict.parent:
                folder.mkdir(parents=True, exist_ok=True)
            with take_lock(self._cache / "versions.lock"):
                yield
        except OSError as error:
            raise BucketError(
                f"Cannot copy {self._version} into {self._cache}: {error.strerror}. "
                "XDG_CACHE_HOME names another place."
            ) from error

    def _fetch(self) -> None:
        if known := _damages.get(self._version.url + self._key):
            raise known.with_traceback(None)
        if self._fault():  # Missing or spoilt here, which is not the bucket's fault.
            self._download()
            if fault := self._fault():
                raise _damages.setdefault(self._version.url + self._key, fault)
        self._verdict.touch()

    def _fault(self) -> InputError | None:
        if not (self._entry / ".complete").exists():
            return InputError()
        try:
            check_whole(self._folder)
        except InputError as error:
            kind = NewerFormat if isinstance(error, NewerFormat) else InputError
            return kind(str(error).replace(str(self._folder), self._version.url))
        return None

    def _download(self) -> None:
        shutil.rmtree(self._entry, ignore_errors=True)
        _evict(self._entry.parent, KEPT_COPIES)
        _evict(self._verdict.parent, KEPT_VERDICTS)
        self._folder.mkdir(parents=True)
        try:
            for path, stored in self._objects.items():
                # A key may hold "..", which means nothing in a bucket.
                if (self._folder / path).resolve().is_relative_to(self._folder.resolve()):
                    buckets.download(stored, self._folder / path)
            (self._entry / ".complete").touch()
        finally:
            os.utime(self._entry, (0, 0))  # A copy that was only checked is the first to go.


def _evict(folder: Path, kept: int) -> None:
    used = {path: path.stat().st_mtime for path in folder.iterdir()}
    for path in sorted(used, key=used.__getitem__)[:-kept]:
        if time.time() - used[path] > LOADING_SECONDS:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
