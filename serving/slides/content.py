"""Tells whether a slide has changed. Its fingerprint alone would miss a small edit."""

import hashlib
from pathlib import Path

from histoline.common.bucket_paths import BucketPath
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


def _short(parts: list[str]) -> str:
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:32]
