"""Tells whether a slide has changed. Its fingerprint alone would miss a small edit."""

import contextvars
import threading
from concurrent.futures import Future
from pathlib import Path

from histoline.common.bucket_paths import BucketPath
from histoline.common.digests import short_digest
from histoline.imaging.bucket_slides import digests_at, parts_of
from histoline.imaging.slide_finding import files_of


def stamp_of(slide: Path) -> str:
    """Quick. It changes with any edit, but also with a copy."""
    if isinstance(slide, BucketPath):
        return _short([str((each.size, each.version)) for each in parts_of(slide)])
    statuses = (part.stat() for part in files_of(slide))
    return _short([str((each.st_size, each.st_mtime_ns, each.st_ctime_ns)) for each in statuses])


def digest_of(slide: Path) -> str:
    """Reads every byte."""
    return _short(sorted(digests_at(slide)))


def digest_meanwhile(slide: Path) -> Future[str]:
    """A slide has gigabytes. An executor's thread would hold up Ctrl-C until it had read them."""
    digest = Future[str]()

    def work() -> None:
        try:
            digest.set_result(digest_of(slide))
        except Exception as error:
            digest.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    return digest


def _short(parts: list[str]) -> str:
    return short_digest("".join(parts), 32)
