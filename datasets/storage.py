"""Reads data from a local path, or from a bucket."""

import hashlib
import os
import unicodedata
from pathlib import Path

from histoline.common.bucket_paths import BucketPath, as_path
from histoline.common.errors import InputError, passing_over
from histoline.common.locations import is_url
from histoline.imaging.files import find_images, read_file
from histoline.imaging.slide_files import WHOLE_SLIDE, is_slide


def as_stored(location: str) -> str:
    """A Mac stores accents in file names apart from their letters. People type them together."""
    if location.isascii() or is_url(location):
        return location
    path = Path("/")
    for part in Path(location).parts:
        forms = [part, *(unicodedata.normalize(form, part) for form in ("NFC", "NFD"))]
        path /= next((form for form in forms if os.path.exists(path / form)), part)
    return str(path)


def list_image_paths(folder: str) -> list[str]:
    """Relative to `folder`, with forward slashes."""
    if isinstance(path := as_path(folder), BucketPath):
        path.view.list_below(str(path))
    if not (path.is_dir() if is_url(folder) else os.path.isdir(folder)):
        if is_file(folder) and is_slide(path):
            raise InputError(f"{folder} is {WHOLE_SLIDE}")
        exists = is_file(folder) or os.path.exists(folder)
        problem = "is not a folder, CSV, TSV or xlsx file" if exists else "does not exist"
        raise InputError(f"{folder} {problem}")
    return [os.fspath(file).removeprefix(f"{path}/") for file in find_images(path)]


def is_file(location: str) -> bool:
    return as_path(location).is_file() if is_url(location) else os.path.isfile(location)


def list_files(folder: str) -> list[str]:
    """The names of the files in `folder` itself. None where a local one cannot be listed."""
    if isinstance(path := as_path(folder), BucketPath):
        return sorted(name for name, stored in path.view.level(str(path)).items() if stored)
    try:
        return sorted(entry.name for entry in os.scandir(folder) if entry.is_file())
    except OSError:
        return []


def list_folders(folder: str) -> list[str]:
    """The names of a folder's visible subfolders."""
    return [
        each.name for each in as_path(folder).iterdir() if each.name[0] != "." and each.is_dir()
    ]


def read_bytes(location: str) -> bytes:
    """But for a bucket's, an error gives the cause alone: the caller names the file or row."""
    return read_file(as_path(location))


def version_of(location: str) -> str | None:
    """Changes with a local file's content. None where it cannot be read, which decoding reports."""
    with passing_over():
        return hashlib.sha256(read_bytes(location)).hexdigest()
    return None
