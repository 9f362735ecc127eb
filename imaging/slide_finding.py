"""Finds the whole slides among image files. One slide may be many files."""

import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from histoline.common.bucket_paths import BucketPath, in_buckets
from histoline.common.buckets import AT_ONCE
from histoline.common.errors import InputError
from histoline.common.parallel import map_in_threads
from histoline.imaging.slide_files import MIXED_SUFFIXES, SLIDE_SUFFIXES, is_slide

# Of files whose names do not tell, so that a folder of tiles is not opened file by file.
SAMPLED = 16
PLAIN_SUFFIXES = {".png", ".jpg", ".jpeg"}
# A thumbnail, a label, an overview and a mask. More than these are tiles that were cut from it.
MOST_PICTURES = 4
# These formats keep their pixels in files that are named after the slide.
IN_PARTS = {".vms", ".vmu"}
SERIES_TAG = 0x0020000E  # DICOM's SeriesInstanceUID.


@dataclass(frozen=True)
class FoundSlides:
    # By what users call each: its file, or the folder of a DICOM series. The value opens it.
    slides: dict[Path, Path]
    others: list[Path]  # The images that belong to no slide.

    @property
    def are_most(self) -> bool:
        return len(self.slides) > len(self.others)


def find_slides(images: Sequence[Path]) -> FoundSlides:
    """Where a sample of the files has no slide, and no name promises one, there are none."""
    likely = [path for path in images if _suffix(path) not in PLAIN_SUFFIXES] or images
    named = [path for path in likely if _suffix(path) in SLIDE_SUFFIXES]
    if not (named or _slides_among(likely[:: max(1, len(likely) // SAMPLED)])):
        return FoundSlides({}, list(images))
    folders = {path.with_suffix("") for path in named if _suffix(path) == ".mrxs"}
    files = _slides_among([path for path in images if path.parent not in folders])
    known = set(files)
    rest = [path for path in images if path not in known and path.parent not in folders]
    slides = {name_of(file): main_file(file) for file in files}
    return FoundSlides(slides, _without_pictures(rest, slides))


def main_file(file: Path) -> Path:
    """The same for all the files of one slide."""
    return max(_series_with(file), key=lambda part: (part.stat().st_size, part), default=file)


def files_of(file: Path) -> list[Path]:
    """All that hold the slide's pixels."""
    if _suffix(file) == ".mrxs":
        return [file, *sorted(_visible(file.with_suffix("")))]
    if _suffix(file) in IN_PARTS:
        parts = (each for each in _visible(file.parent) if _is_named_after(each, file.stem))
        return [file, *sorted(each for each in parts if _suffix(each) in (".jpg", ".ngr"))]
    return _series_with(file) or [file]


def name_of(file: Path) -> Path:
    """What users call the slide that this file is a part of."""
    series = _series_with(file)
    has_own_folder = len(series) > 1 and len(series) == len(_series_in(file.parent))
    return file.parent if has_own_folder else main_file(file)


def _slides_among(files: Sequence[Path]) -> list[Path]:
    readers = AT_ONCE if any(in_buckets(files)) else 1
    return list(itertools.compress(files, map_in_threads(is_slide, files, readers)))


def _without_pictures(images: list[Path], slides: dict[Path, Path]) -> list[Path]:
    by_stem = {name.stem: name for name in slides}
    pictures: dict[Path | None, list[Path]] = defaultdict(list)
    for image in images:
        owners = (by_stem.get(stem) for stem in _stems(image.name))
        owner = image.parent if image.parent in slides else next(filter(None, owners), None)
        pictures[owner].append(image)
    return sorted(
        image
        for slide, own in pictures.items()
        if slide is None or (len(own) > MOST_PICTURES and _suffix(slide) not in IN_PARTS)
        for image in own
    )


def _stems(name: str) -> Iterable[str]:
    """What a file may be named after, the longest first."""
    return (name[:end] for end in reversed(range(1, len(name))) if not name[end].isalnum())


def _is_named_after(file: Path, stem: str) -> bool:
    return stem in _stems(file.name)


def _series_with(file: Path) -> list[Path]:
    """The files of a DICOM slide. None for any other."""
    if _suffix(file) != ".dcm":
        return []
    if isinstance(file, BucketPath):
        raise InputError(
            f"{file}: a DICOM slide cannot be read from a bucket, since only its files' content "
            "says which belong together. Copy it here, or mount the bucket."
        )
    return _series_in(file.parent).get(file, [])


def _series_in(folder: Path) -> dict[Path, list[Path]]:
    """For each file, all those of its series."""
    return _read_series(folder, folder.stat().st_mtime_ns) if folder.is_dir() else {}


@functools.lru_cache(256)
def _read_series(folder: Path, changed: int) -> dict[Path, list[Path]]:
    found: dict[object, list[Path]] = defaultdict(list)
    for file in sorted(_visible(folder)):
        if _suffix(file) in MIXED_SUFFIXES and is_slide(file):
            found[_series_id(file) or file].append(file)
    return {file: series for series in found.values() for file in series}


def _series_id(file: Path) -> str | None:
    """Not from OpenSlide, which reads the header of every file in the folder to open one."""
    from pydicom.filereader import read_partial  # Slow to import.

    try:
        with file.open("rb") as stream:
            header = read_partial(stream, stop_when=lambda tag, *_: tag > SERIES_TAG)
        return str(header[SERIES_TAG].value)
    except Exception:  # Another format, or damage, whose cause shows when it is opened.
        return None


def _visible(folder: Path) -> list[Path]:
    entries = folder.iterdir() if isinstance(folder, BucketPath) else folder.glob("*")
    return [path for path in entries if path.name[0] != "." and path.is_file()]


def _suffix(path: Path) -> str:
    return os.path.splitext(path.name.rstrip())[1].lower()
