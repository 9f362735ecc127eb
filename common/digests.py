"""SHA-256, in hexadecimal."""

import functools
import hashlib
import time
from pathlib import Path

# File times are coarse, so a file this new could change again and keep its time.
SETTLING_SECONDS = 2


def short_digest(content: str | bytes, length: int = 16) -> str:
    data = content.encode() if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:length]


def file_digest(file: Path) -> str:
    """A run asks many times about the same large files, so each is read again only if changed."""
    stat = file.stat()
    is_settled = time.time() - stat.st_ctime > SETTLING_SECONDS
    read = _remembered if is_settled else _remembered.__wrapped__
    return read(file.absolute(), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@functools.lru_cache(maxsize=1024)
def _remembered(file: Path, *_state: int) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
