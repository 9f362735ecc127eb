"""A Path for an object in a bucket, so that code which looks at files and folders is written once.

It only reads. Functions of `os` do not find it, and `Path(it)` is no longer it: use `as_path`.
"""

import errno
import io
import os
import posixpath
import stat
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from histoline.common import buckets
from histoline.common.bucket_cache import read_through, remembered
from histoline.common.bucket_reader import RangeReader
from histoline.common.bucket_stores import Stored, split_url
from histoline.common.bucket_view import current_view
from histoline.common.locations import is_url, restored_url

MOST_BYTES_IN_FLIGHT = 256_000_000


class BucketPath(Path):
    parser: ClassVar[Any] = posixpath

    def __init__(self, *segments: str | os.PathLike[str]) -> None:
        super().__init__(*segments)
        self.view = current_view()

    def with_segments(self, *segments: str | os.PathLike[str]) -> Self:
        path = type(self)(*segments)
        path.view = self.view
        return path

    def __str__(self) -> str:
        return restored_url(super().__str__())

    def __fspath__(self) -> str:
        return str(self)  # Newer Pythons do not ask `__str__`.

    @property
    def stored(self) -> Stored:
        if found := self.view.stored(str(self)):
            return found
        raise FileNotFoundError(errno.ENOENT, "there is no such object", str(self))

    @property
    def cache(self) -> Path | None:
        """None until the folder around it exists: a check must not make a workspace."""
        folder = self.view.cache
        return folder if folder and folder.parent.is_dir() else None

    def remembered(self, topic: str, learn: Callable[[], Any]) -> Any:
        return remembered(topic, [self.stored], self.cache, learn)

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat_result((stat.S_IFREG, 0, 0, 1, 0, 0, self.stored.size, 0, 0, 0))

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self.view.stored(str(self)) is not None

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self.view.is_folder(str(self))

    def is_symlink(self) -> bool:
        return False

    def exists(self, *, follow_symlinks: bool = True) -> bool:
        return self.is_dir() or self.is_file()

    def resolve(self, strict: bool = False) -> Self:
        return self

    def iterdir(self) -> Generator[Self]:
        return (self / name for name in self.view.level(str(self)) if name not in (".", ".."))

    def read_bytes(self) -> bytes:
        return read_through(self.stored, self.cache)

    def open(self, mode: str = "r", *_: Any, **__: Any) -> Any:
        if mode != "rb":
            raise io.UnsupportedOperation(f"{self} opens only to read bytes")
        return RangeReader(self.stored)


def as_path(location: str | Path) -> Path:
    if isinstance(location, Path):
        return location
    if not is_url(location):
        return Path(location)
    split_url(location)
    return BucketPath(location)


def real_location(file: str | Path) -> str:
    """Equal for two names of one file."""
    return str(file) if is_url(str(file)) else os.path.realpath(file)


def look_up(locations: Iterable[str | Path]) -> None:
    """After this, the current view answers for those in buckets without a request for each."""
    current_view().look_up(filter(is_url, map(str, locations)))


def readers_for(sizes: Sequence[int]) -> int:
    """How many objects of these sizes to ask for at once."""
    return max(1, min(buckets.AT_ONCE, MOST_BYTES_IN_FLIGHT // max([1, *sizes])))


def in_buckets(files: Iterable[Path]) -> Iterator[BucketPath]:
    return (file for file in files if isinstance(file, BucketPath))
