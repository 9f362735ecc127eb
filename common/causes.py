"""Finds the user's side of a failure, in the errors that Beam, TensorFlow and SQLite wrap it in."""

import re
import shutil
import sys
import traceback
from pathlib import Path

from rich.filesize import decimal

from histoline.common.errors import InputError

BEAM_NOTE = re.compile(r" \[while running '.*'\]\s*\Z")
# From a worker's process or TensorFlow's threads, an error comes back as part of a traceback.
QUOTED = re.compile(
    r"^(?:.*[ :])?(?:InputError|histoline\.common\.(?:errors|bucket_faults)\.\w+Error): "
    r"(.*(?:\n  (?!File \").+)*)",
    re.M,
)
LEAST_FREE_BYTES = 2**20


def as_input_error(error: Exception, log: Path | None) -> InputError | None:
    """None for a fault in Histoline."""
    if isinstance(error, InputError):
        return InputError(BEAM_NOTE.sub("", str(error))) if BEAM_NOTE.search(str(error)) else error
    story = "".join(traceback.format_exception(error))
    if limit := _exceeded_size_limit(story, log):
        return InputError(
            f"a file is too large for {limit}. Raise it, or write elsewhere, and run the command "
            "again."
        )
    if _is_disk_full(story, log):
        return InputError("the disk is full. Free some space, and run the command again.")
    quoted = QUOTED.findall(str(error).rpartition("Traceback (most recent call last)")[2])
    return InputError(BEAM_NOTE.sub("", quoted[-1])) if quoted else None


def _exceeded_size_limit(story: str, log: Path | None) -> str | None:
    limit = _size_limit()
    is_named = "File too large" in story
    if limit is None:
        return "the disk's file-size limit" if is_named else None
    # SQLite does not name the cause, and nor does a library that could not write to the log.
    is_log_full = log is not None and log.exists() and log.stat().st_size >= limit
    if is_named or is_log_full or "disk I/O error" in story:
        return f"the file-size limit of {decimal(limit)} (ulimit -f)"
    return None


def _size_limit() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    return None if limit == resource.RLIM_INFINITY else limit


def _is_disk_full(story: str, log: Path | None) -> bool:
    if re.search("No space left|disk is full|quota exceeded", story):
        return True
    return log is not None and shutil.disk_usage(log.parent).free < LEAST_FREE_BYTES
