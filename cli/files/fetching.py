"""Reads images in buckets ahead of the model, which would otherwise wait for each."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from histoline.common.bucket_paths import BucketPath, in_buckets, readers_for
from histoline.common.errors import BucketError, InputError, about
from histoline.common.parallel import map_in_threads
from histoline.imaging.decode import Picture, decode_picture
from histoline.imaging.files import read_file

type Fetched = Path | Callable[[], Picture]


def fetched(files: Sequence[Path]) -> Iterator[Fetched]:
    """A fault of the bucket's ends them all. A bad image's error waits for its turn."""
    if not any(in_buckets(files)):
        return iter(files)
    sizes = [file.stored.size for file in in_buckets(files) if file.is_file()]
    return map_in_threads(_fetch, files, readers_for(sizes))


def _fetch(file: Path) -> Fetched:
    if not isinstance(file, BucketPath):
        return file
    try:
        return functools.partial(_decoded, file, read_file(file))
    except BucketError:
        raise
    except InputError as error:
        return functools.partial(_decoded, file, error)


def _decoded(file: Path, content: bytes | InputError) -> Picture:
    with about(file):
        if isinstance(content, InputError):
            raise content
        return decode_picture(content)
