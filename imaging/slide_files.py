"""Tells a whole slide from a tile, and a file that is cut short from a whole one, by headers."""

import logging
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tifffile

from histoline.common.bucket_paths import BucketPath
from histoline.common.errors import BucketError
from histoline.imaging.limits import size_fault

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
TIFF_SUFFIXES = {".btf", ".qptiff", ".tf2", ".tf8", ".tif", ".tiff"}
# OpenSlide does not read these.
FOREIGN_SUFFIXES = {".isyntax", ".kfb", ".sdpc", ".vsi"}
SLIDE_SUFFIXES = {".avs", ".bif", ".mrxs", ".ndpi", ".scn", ".svs", ".svslide", ".vms", ".vmu"}
SLIDE_SUFFIXES |= FOREIGN_SUFFIXES
# Formats that hold slides and other images alike.
MIXED_SUFFIXES = {".czi", ".dcm"}
SCANNERS = "svs", "scn", "bif", "philips", "qpi"
# Up to this side, an image with one smaller copy is a tile with its thumbnail.
LARGEST_THUMBNAILED = 512
WHOLE_SLIDE = (
    "a whole slide, not a tile. Classify it with `histoline slide`; to train on slides, give a "
    "folder or manifest that has no tiles"
)
FOREIGN_SLIDE = "a whole slide in a closed format. Export it as a tiled TIFF for `histoline slide`"
CUT_SLIDE = "a whole slide that is cut short. Copy it again, then use `histoline slide`"

# Our own errors give the cause, so its warnings need not fall through to the terminal.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def is_slide(path: Path) -> bool:
    if (suffix := path.suffix.lower().rstrip()) in SLIDE_SUFFIXES:
        return True
    if isinstance(path, BucketPath):  # OpenSlide cannot be asked, and a header costs a request.
        if suffix not in TIFF_SUFFIXES or not path.is_file():
            return suffix in MIXED_SUFFIXES
        return path.remembered("is a slide", lambda: tiff_that(holds_slide, path))
    if suffix in MIXED_SUFFIXES:
        import openslide  # Slow to import.

        return openslide.OpenSlide.detect_format(path) is not None
    return tiff_that(holds_slide, path)


def tiff_that(holds: Callable[[Any], bool], path: Path) -> bool:
    try:
        with path.open("rb") as stream, tifffile.TiffFile(stream) as file:
            return holds(file)
    except BucketError:
        raise
    except Exception:  # Not a TIFF, or a damaged one, which decoding reports.
        return False


def holds_slide(file: Any) -> bool:
    """A tile that was cut from a slide may keep the scanner's description, but is in strips."""
    pages = [page.aspage() for page in file.pages]
    if pages[0].is_ndpi:
        return True
    full = max(pages, key=lambda page: page.imagewidth * page.imagelength)
    if not full.is_tiled:
        return False
    if any(getattr(pages[0], f"is_{scanner}") for scanner in SCANNERS):
        return True
    others = [*pages, *(page.aspage() for page in full.pages or ())]
    levels = sum(page.is_tiled and page.imagewidth < full.imagewidth for page in others)
    is_small = max(full.imagewidth, full.imagelength) <= LARGEST_THUMBNAILED
    return levels > is_small or bool(size_fault(full.imagewidth, full.imagelength))


def is_cut_short(path: Path) -> bool:
    """Known of TIFF files only."""
    with path.open("rb") as stream:
        if (start := stream.read(4)) not in TIFF_MAGIC:
            return any(magic.startswith(start) for magic in TIFF_MAGIC)
        try:
            with tifffile.TiffFile(stream, offset=0) as file:
                return points_past_its_end(file)
        except (tifffile.TiffFileError, struct.error, IndexError):  # It ends inside a header.
            return True


def points_past_its_end(file: Any) -> bool:
    ends = [
        offset + count
        for page in file.pages
        for offset, count in zip(page.dataoffsets, page.databytecounts, strict=False)
    ]
    if not ends or max(ends) > file.filehandle.size:
        return True
    # The list of pages ends in zeros, unless it stopped at a link that could not be followed.
    file.filehandle.seek(file.pages.next_page_offset)
    return file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize)
