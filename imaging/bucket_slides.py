"""Slides in buckets. OpenSlide reads only local files, so one is fetched for its pixels.

Its size, resolution and digests are noted, and serve later runs without a download.
"""

import contextlib
import os
import shutil
import tempfile
import threading
import uuid
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openslide
from filelock import FileLock, Timeout
from PIL import Image

from histoline.common import buckets
from histoline.common.bucket_cache import noted, remembered
from histoline.common.bucket_paths import BucketPath, as_path, in_buckets
from histoline.common.bucket_stores import Stored
from histoline.common.digests import file_digest
from histoline.common.errors import BucketError, InputError
from histoline.common.parallel import map_in_threads
from histoline.imaging.fingerprint import fingerprint
from histoline.imaging.slide_finding import files_of
from histoline.imaging.slides import Box, Header, Slide

PREFIX = "histoline-slide-"
FILES_AT_ONCE = 2  # Each comes in several parts at once.
TOPIC = f"header, by OpenSlide {openslide.__library_version__}"
_IN_USE = weakref.WeakValueDictionary[tuple[Stored, ...], "BucketSlide"]()


class _Copy:
    """A slide's files on this disk, until `remove` is called or nothing refers to this."""

    def __init__(self, file: BucketPath, parts: tuple[Stored, ...]) -> None:
        self._remote, home = f"{file.parent}/", file.cache or Path(tempfile.gettempdir())
        self._folder = home / f"{PREFIX}{uuid.uuid4().hex}"
        lock = FileLock(f"{self._folder}.lock", thread_local=False)
        self.remove = weakref.finalize(self, _remove, self._folder, lock)
        self.files = [self._folder / each.url.removeprefix(self._remote) for each in parts]
        try:
            lock.acquire()
            _clear_abandoned(home)
            _require_room(file, sum(each.size for each in parts), home)
            jobs = zip(parts, self.files, strict=True)
            list(map_in_threads(lambda job: buckets.download(*job), jobs, FILES_AT_ONCE))
            with self.by_url():
                self.slide = Slide(self.files[0])
        except BaseException as error:
            self.remove()
            if isinstance(error, OSError):
                raise BucketError(f"{file} cannot be copied to {home}: {error.strerror}") from error
            raise

    @contextlib.contextmanager
    def by_url(self) -> Iterator[None]:
        """Errors name the slide as the user knows it."""
        try:
            yield
        except InputError as error:
            if not all(file.exists() for file in self.files):  # Then the slide is not to blame.
                raise BucketError(
                    f"{self._folder} was removed while it was in use. Run the command again."
                ) from error
            raise type(error)(str(error).replace(f"{self._folder}/", self._remote)) from error


class BucketSlide(Slide):
    def __init__(self, file: BucketPath, parts: tuple[Stored, ...]) -> None:
        self.file, self._file, self._parts = file, file, parts
        self._copy: _Copy | None = None
        self._lock = threading.Lock()
        facts = remembered(TOPIC, parts, file.cache, self._learn)
        self._take(Header.model_validate(facts["header"]))
        self.digests: list[str] = facts["digests"]  # The SHA-256 of each of its files.

    def read(self, box: Box, size: tuple[int, int]) -> Image.Image:
        with (copy := self.fetch()).by_url():
            return copy.slide.read(box, size)

    def discard(self) -> None:
        """Frees the disk. A later read would fetch the slide again."""
        with self._lock:
            if self._copy:
                self._copy.remove()
            self._copy = None

    def fetch(self) -> _Copy:
        with self._lock:
            self._copy = self._copy or _Copy(self._file, self._parts)
            return self._copy

    def _learn(self) -> dict[str, Any]:
        copy = self.fetch()
        return {
            "header": copy.slide.header.model_dump(mode="json"),
            "digests": list(map(file_digest, copy.files)),
            "fingerprint": fingerprint(copy.files[0]),
        }


def slide_at(location: str | Path) -> Slide:
    """All who hold a slide in a bucket at one time share one copy of it."""
    if not isinstance(file := as_path(location), BucketPath):
        return Slide(file)
    parts = parts_of(file)
    return _IN_USE.get(parts) or _IN_USE.setdefault(parts, BucketSlide(file, parts))


@contextlib.contextmanager
def holding(location: str | Path) -> Iterator[None]:
    """Within the block, a slide in a bucket is fetched once at most. Afterwards the copy goes."""
    slide = slide_at(location) if isinstance(as_path(location), BucketPath) else None
    try:
        yield
    finally:
        if isinstance(slide, BucketSlide):
            slide.discard()


def needs_fetching(file: Path) -> bool:
    """Even to know its size and resolution."""
    if not (isinstance(file, BucketPath) and file.is_file()):
        return False
    return noted(TOPIC, parts_of(file), file.cache) is None


def parts_of(file: BucketPath) -> tuple[Stored, ...]:
    if not file.is_file():
        raise InputError(f"{file} does not exist")
    return tuple(each.stored for each in in_buckets(files_of(file)))


def fingerprint_at(location: str | Path) -> str:
    """Without fetching the slide."""
    file = as_path(location)
    if not isinstance(file, BucketPath) or not file.is_file():
        return fingerprint(file)
    if facts := noted(TOPIC, parts := parts_of(file), file.cache):
        return facts["fingerprint"]
    return remembered("fingerprint", parts, file.cache, lambda: fingerprint(file))


def digests_at(file: Path) -> list[str]:
    """The SHA-256 of each of a slide's files."""
    if isinstance(file, BucketPath) and isinstance(slide := slide_at(file), BucketSlide):
        return slide.digests
    return list(map(file_digest, files_of(file)))


def _require_room(file: Path, needed: int, home: Path) -> None:
    if needed > (free := shutil.disk_usage(home).free):
        raise BucketError(
            f"{file} needs {needed / 1e9:,.1f} GB while it is read, and {home} has "
            f"{free / 1e9:,.1f} GB free"
        )


def _clear_abandoned(home: Path) -> None:
    """A process that is killed leaves its copy, but not its lock."""
    for folder in home.glob(f"{PREFIX}{'[0-9a-f]' * 32}"):
        with contextlib.suppress(Timeout, OSError):
            lock = FileLock(f"{folder}.lock")
            lock.acquire(timeout=0)
            _remove(folder, lock)


def _remove(folder: Path, lock: FileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
    with contextlib.suppress(OSError):
        os.unlink(lock.lock_file)
