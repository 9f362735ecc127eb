"""Keeps what was read or learned of objects, for as long as their versions stay the same."""

import contextlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from histoline.common import buckets
from histoline.common.atomic import write_atomically
from histoline.common.bucket_stores import Stored
from histoline.common.digests import short_digest

CACHE_NAME = "downloads"
MOST_NOTES_IN_MEMORY = 100_000
_NOTES: dict[str, Any] = {}


def read_through(stored: Stored, cache: Path | None) -> bytes:
    """From `cache` if this version is there, and otherwise into it."""
    if cache and (content := read_copy(stored, cache)) is not None:
        return content
    content = buckets.read_stored(stored)
    if cache:
        _keep(copy_of(stored, cache), _heading(stored, content) + b"\n" + content)
    return content


def read_copy(stored: Stored, cache: Path) -> bytes | None:
    """None too for another version's copy, and for one that a power cut has damaged."""
    try:
        heading, _, content = copy_of(stored, cache).read_bytes().partition(b"\n")
    except OSError:
        return None
    return content if heading == _heading(stored, content) else None


def copy_of(stored: Stored, cache: Path) -> Path:
    """Named by the URL alone, so that a new version replaces the old."""
    name = _digest(stored.url.encode())
    return cache / name[:2] / name


def noted(topic: str, objects: Sequence[Stored], cache: Path | None) -> Any:
    """None where nothing is known."""
    name = _note_name(topic, objects)
    if cache:
        with contextlib.suppress(OSError, ValueError):
            return json.loads((cache / "notes" / name).read_bytes())
    return _NOTES.get(name)


def remembered(
    topic: str, objects: Sequence[Stored], cache: Path | None, learn: Callable[[], Any]
) -> Any:
    """What `learn` finds out about these objects, which must suit JSON."""
    if (answer := noted(topic, objects, cache)) is None:
        answer = json.loads(json.dumps(learn()))
    if len(_NOTES) >= MOST_NOTES_IN_MEMORY:
        _NOTES.clear()
    _NOTES[name := _note_name(topic, objects)] = answer
    if cache and not (file := cache / "notes" / name).exists():
        _keep(file, json.dumps(answer).encode())
    return answer


def _note_name(topic: str, objects: Sequence[Stored]) -> str:
    return _digest(
        repr((topic, [(each.url, each.size, each.version) for each in objects])).encode()
    )


def _heading(stored: Stored, content: bytes) -> bytes:
    return f"{stored.version} {stored.size} {_digest(content)}".encode()


def _digest(content: bytes) -> str:
    return short_digest(content, 32)


def _keep(file: Path, content: bytes) -> None:
    with contextlib.suppress(OSError):  # A cache that cannot be written only costs requests.
        write_atomically(file, content, durable=False)
