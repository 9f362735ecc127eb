"""Finds and reads image files."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from histoline.common.bucket_paths import BucketPath
from histoline.common.errors import InputError
from histoline.imaging.limits import MAX_BYTES, check_bytes
from histoline.imaging.slide_files import (
    CUT_SLIDE,
    FOREIGN_SLIDE,
    FOREIGN_SUFFIXES,
    MIXED_SUFFIXES,
    SLIDE_SUFFIXES,
    TIFF_MAGIC,
    WHOLE_SLIDE,
    is_cut_short,
    is_slide,
)
from histoline.imaging.slide_results import results_among

FORMATS = "PNG, JPEG, JPEG 2000, TIFF, BMP or WebP"
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".webp"}
IMAGE_SUFFIXES |= {".btf", ".j2c", ".j2k", ".jp2", ".jpf", ".jpx", ".qptiff", ".tf2", ".tf8"}
# Listed too, so that they are reported as unreadable rather than passed over.
IMAGE_SUFFIXES |= {".avif", ".gif", ".heic", ".jxl", ".nd2"}
IMAGE_SUFFIXES |= SLIDE_SUFFIXES | MIXED_SUFFIXES
IMAGE_STARTS = (b"\x89PNG", b"\xff\xd8\xff", b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51", *TIFF_MAGIC)
# Archivers and NAS software fill these with files that have image names. Only root can list
# the last, which lies at the top of a volume.
HOUSEKEEPING_FOLDERS = {"__MACOSX", "@eaDir", "lost+found"}


def find_images(folder: Path) -> list[Path]:
    """List the images below `folder` in a fixed order. Follows links, and skips hidden files."""
    return find_files(folder, _is_image)


def find_files(folder: Path, is_wanted: Callable[[Path], bool]) -> list[Path]:
    if isinstance(folder, BucketPath):
        odd = folder.view.list_below(str(folder))
        if odd := [url for url in odd if is_wanted(Path(url))]:
            raise InputError.listing("These keys have two slashes together. Rename them:", odd)
    return list(_walk(folder, is_wanted, frozenset()))


def _is_image(path: Path) -> bool:
    return _has_image_suffix(path.name) or _starts_like_an_image(path)


def _walk(
    folder: Path, is_wanted: Callable[[Path], bool], ancestors: frozenset[Path]
) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:
        return
    try:
        entries = sorted(_entries(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    results = results_among([entry.name for entry in entries])
    for entry in entries:
        if _is_clutter(entry.name) or entry.name in results:
            continue
        path = folder / entry.name
        if entry.is_dir():
            yield from _walk(path, is_wanted, ancestors | {real})
        elif is_wanted(path):
            yield path
        elif entry.is_symlink() and not path.suffix and not path.exists():
            # It may have been a whole class, on a disk that is not mounted.
            raise InputError(f"{path}: a link to {path.readlink()}, which does not exist")


def _entries(folder: Path) -> Iterable[Path | os.DirEntry[str]]:
    return folder.iterdir() if isinstance(folder, BucketPath) else os.scandir(folder)


def is_image_path(relative: str) -> bool:
    """The rule of `find_images`, by name alone."""
    return not any(map(_is_clutter, relative.split("/"))) and _has_image_suffix(relative)


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in HOUSEKEEPING_FOLDERS


def _has_image_suffix(name: str) -> bool:
    return _suffix(name) in IMAGE_SUFFIXES


def _suffix(name: str) -> str:
    return os.path.splitext(name.rstrip())[1].lower()


def _starts_like_an_image(path: Path) -> bool:
    """Not asked of a bucket, where it would take a request for each stray object."""
    if isinstance(path, BucketPath) or not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(8).startswith(IMAGE_STARTS)


def _refuse_slide(path: Path) -> None:
    if _suffix(path.name) in FOREIGN_SUFFIXES:
        raise InputError(FOREIGN_SLIDE)
    if is_slide(path):
        raise InputError(CUT_SLIDE if is_cut_short(path) else WHOLE_SLIDE)


def read_file(path: Path) -> bytes:
    """An error gives the cause alone, for the caller to say which file or row it is about."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError("not a regular file")
        # Decoding tells the other slides from tiles, by their content.
        if status.st_size > MAX_BYTES or _suffix(path.name) in SLIDE_SUFFIXES | MIXED_SUFFIXES:
            _refuse_slide(path)
        check_bytes(status.st_size)
        return path.read_bytes()
    except OSError as error:
        raise InputError(error.strerror) from error
