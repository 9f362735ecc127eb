"""Tells whether a slide has changed. Its fingerprint alone would miss a small edit."""

import hashlib
from pathlib import Path

from histoline.imaging.slide_finding import files_of


def stamp_of(slide: Path) -> str:
    """Quick. It changes with any edit, but also with a copy."""
    statuses = (part.stat() for part in files_of(slide))
    return _short([str((each.st_size, each.st_mtime_ns, each.st_ctime_ns)) for each in statuses])


def digest_of(slide: Path) -> str:
    """Reads every byte."""
    return _short(sorted(map(_file_digest, files_of(slide))))


def _file_digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _short(parts: list[str]) -> str:
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:32]
