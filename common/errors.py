"""The error that every layer raises for a fault that the user can mend."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from histoline.common.locations import BUCKET_SCHEMES

LISTED_AT_MOST = 1000


class InputError(Exception):
    """Bad data, settings or arguments. The message is complete, and is shown with no traceback."""

    results: Sequence[object] = ()  # Of a call on many images: each one's answer or error so far.

    @classmethod
    def listing(cls, heading: str, problems: Sequence[str]) -> "InputError":
        lines = list(problems[:LISTED_AT_MOST])
        if len(problems) > LISTED_AT_MOST:
            lines.append(f"and {len(problems) - LISTED_AT_MOST:,} more")
        return cls("\n  ".join([heading, *lines]))


class BucketError(InputError):
    """A bucket failed or refused. That says nothing of a file's content, so is never skipped."""


@contextlib.contextmanager
def noting(problems: list[str]) -> Iterator[None]:
    """An InputError ends the block alone, and its message joins `problems`. Not so a bucket's."""
    try:
        yield
    except BucketError:
        raise
    except InputError as error:
        problems.append(str(error))


def passing_over() -> contextlib.AbstractContextManager[None]:
    """For a file that may be anything."""
    return noting([])


@contextlib.contextmanager
def about(name: object) -> Iterator[None]:
    """Says which file or region an error is about. A bucket's error names its URL already."""
    try:
        yield
    except BucketError:
        raise
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def require_local(output: Path) -> None:
    """As a path, a URL would name a local folder, where nobody would look for the output."""
    if any(f"{scheme}:" in output.parts for scheme in BUCKET_SCHEMES):
        raise InputError("An output must be a local path. Only serving.root can be in a bucket.")


@contextlib.contextmanager
def writing_to(path: Path) -> Iterator[None]:
    require_local(path)
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}") from error
