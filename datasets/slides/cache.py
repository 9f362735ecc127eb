"""Names slides by their content, and reads each file for that only once."""

import os
from pathlib import Path

from histoline.common.atomic import write_atomically
from histoline.common.bucket_paths import BucketPath
from histoline.common.digests import file_digest, short_digest
from histoline.common.errors import InputError, writing_to
from histoline.imaging.bucket_slides import digests_at
from histoline.imaging.slide_finding import files_of

DIGEST_LENGTH = 32


def slide_digest(file: Path, cache: Path) -> str:
    """Equal for copies of a slide, whatever their files are called."""
    try:
        if isinstance(file, BucketPath):
            parts = sorted(digest[:DIGEST_LENGTH] for digest in digests_at(file))
        else:
            parts = sorted(_noted_digest(part, cache) for part in files_of(file))
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    return short_digest("".join(parts), DIGEST_LENGTH)


def _noted_digest(file: Path, cache: Path) -> str:
    """No edit leaves a file's time of change as it was, even one that restores its other times."""
    status = os.stat(file)
    stamp = file.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns
    note = cache / "digests" / short_digest(repr(stamp), DIGEST_LENGTH)
    if note.is_file() and len(known := note.read_text(errors="replace")) == DIGEST_LENGTH:
        return known
    digest = file_digest(file)[:DIGEST_LENGTH]
    with writing_to(cache):
        write_atomically(note, digest.encode(), durable=False)
    return digest
