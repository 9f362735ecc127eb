"""Reads data from a local path, or from a URL such as gs://bucket/key through Beam."""

import hashlib
import os
import posixpath
import unicodedata
from pathlib import Path
from typing import Any

from histoline.common.errors import InputError
from histoline.common.locations import is_url
from histoline.imaging.files import find_images, is_image_path, read_file
from histoline.imaging.limits import check_bytes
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
    if is_url(folder):
        found = (file.path.removeprefix(f"{folder}/") for file in _match(folder, "/**"))
        return sorted(filter(is_image_path, found))
    if not os.path.isdir(folder):
        if os.path.isfile(folder) and is_slide(Path(folder)):
            raise InputError(f"{folder} is {WHOLE_SLIDE}")
        problem = (
            "is not a folder, CSV, TSV or xlsx file" if os.path.exists(folder) else "does not exist"
        )
        raise InputError(f"{folder} {problem}")
    return [os.fspath(path).removeprefix(f"{folder}/") for path in find_images(Path(folder))]


def list_files(folder: str) -> list[str]:
    """The names of the files in `folder` itself. None where it cannot be listed."""
    try:
        if is_url(folder):
            return sorted(posixpath.basename(file.path) for file in _match(folder, "/*"))
        return sorted(entry.name for entry in os.scandir(folder) if entry.is_file())
    except (OSError, InputError):
        return []


def list_folders(folder: str) -> list[str]:
    """The names of a local folder's visible subfolders."""
    return [] if is_url(folder) else [path.name for path in Path(folder).glob("[!.]*/")]


def read_bytes(location: str) -> bytes:
    """An error gives the cause alone, for the caller to say which file or row it is about."""
    if not is_url(location):
        return read_file(Path(location))
    try:
        check_bytes(_file_system(location).size(location))
        with _file_system(location).open(location) as file:
            return file.read()
    except OSError as error:
        raise InputError(str(error)) from error


def version_of(location: str) -> str | None:
    """Changes with the file's content. None where it cannot be read, which decoding reports."""
    try:
        if is_url(location):  # The store has a checksum, which saves the download.
            return str(_file_system(location).checksum(location))
        return hashlib.sha256(read_bytes(location)).hexdigest()
    except (InputError, OSError):
        return None


def _file_system(url: str) -> Any:
    from apache_beam.io.filesystems import FileSystems  # Slow, and local data needs none of it.

    try:
        return FileSystems.get_filesystem(url)
    except ValueError as error:
        raise InputError(f"{url}: Beam has no file system for {url.split('://')[0]}://") from error


def _match(folder: str, pattern: str) -> list[Any]:
    try:
        return _file_system(folder).match([folder + pattern])[0].metadata_list
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error}") from error
