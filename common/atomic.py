"""Writes a file so that a crash or a full disk leaves the old content, never a part of the new."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    if not path.parent.is_dir():  # Quicker than a refused mkdir, for a million tiles.
        path.parent.mkdir(parents=True, exist_ok=True)
    with staged(path) as partial:
        write_through(partial, content, durable=durable)


@contextlib.contextmanager
def staged(path: Path, folder: Path | None = None) -> Iterator[Path]:
    """A name to write to, beside `path` or in `folder`. On success it replaces `path`."""
    partial = (folder or path.parent) / f".{uuid.uuid4().hex}"
    try:
        yield partial
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def write_through(path: Path, content: bytes, *, durable: bool) -> None:
    """`durable` also covers a power cut, at the price of waiting for the disk."""
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        if durable:
            os.fsync(file.fileno())


def take_lock(
    file: Path, if_held: Exception | None = None
) -> contextlib.AbstractContextManager[object]:
    """Where another process holds it, raises `if_held`. Without that, it waits."""
    try:
        return FileLock(file).acquire(timeout=0 if if_held else -1)
    except Timeout as error:
        raise if_held or error from None
