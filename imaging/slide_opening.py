"""Opens a slide with OpenSlide, or says why it cannot be read."""

import os
from pathlib import Path

import openslide
import tifffile

from histoline.common.bucket_paths import BucketPath
from histoline.common.errors import InputError
from histoline.imaging.slide_files import (
    FOREIGN_SLIDE,
    FOREIGN_SUFFIXES,
    SLIDE_SUFFIXES,
    TIFF_MAGIC,
    is_cut_short,
    tiff_that,
)
from histoline.imaging.slide_finding import PLAIN_SUFFIXES
from histoline.imaging.tiff import are_planes, full_size_pages, stated_depths

CONVERT = "as a tiled TIFF in 8-bit RGB"


class UnreadableSlideError(InputError):
    """The fault is in the slide's file, and not in how it is used."""


def open_slide(file: Path) -> openslide.OpenSlide:
    try:
        return _open(file)
    except InputError as error:
        raise UnreadableSlideError(str(error)) from error


def _open(file: Path) -> openslide.OpenSlide:
    if not file.is_file():
        raise InputError(f"{file} {'is not a file' if file.exists() else 'does not exist'}")
    if not os.access(file, os.R_OK):
        raise InputError(f"{file}: Permission denied")
    if file.suffix.lower() in FOREIGN_SUFFIXES:
        raise InputError(f"{file} is {FOREIGN_SLIDE}")
    if not file.stat().st_size:
        raise InputError(f"{file} is not a whole slide: it is empty, or cut short. Copy it again.")
    try:
        slide = openslide.OpenSlide(file)
    except openslide.OpenSlideUnsupportedFormatError as error:
        raise _unsupported(file) from error
    except openslide.OpenSlideError as error:
        raise damage(file, error) from error
    if slide.properties[openslide.PROPERTY_NAME_VENDOR] == "generic-tiff":
        _require_plain_samples(file)
    return slide


def may_be_a_slide(file: Path) -> bool:
    """Of a file that is no pyramid: it may be one level in tiles, or too damaged to tell."""
    if file.suffix.lower() in PLAIN_SUFFIXES:
        return False
    if isinstance(file, BucketPath):
        return tiff_that(lambda tiff: tiff.pages.first.is_tiled, file) or is_cut_short(file)
    try:
        return openslide.OpenSlide.detect_format(file) is not None or is_cut_short(file)
    except OSError:
        return True


def damage(file: Path, cause: object) -> InputError:
    if is_cut_short(file):
        cause = f"it is cut short, at {file.stat().st_size:,} bytes"
    return UnreadableSlideError(f"{file} is damaged: {cause}. Copy it again.")


def _unsupported(file: Path) -> InputError:
    with file.open("rb") as stream:
        is_tiff = stream.read(4) in TIFF_MAGIC
    if file.suffix.lower() == ".mrxs":
        return InputError(
            f"{file} is only a part of its slide. Copy the whole folder {file.stem} beside it."
        )
    if file.suffix.lower() in SLIDE_SUFFIXES or (is_tiff and is_cut_short(file)):
        return damage(file, "it does not hold the slide that its name promises")
    return InputError(
        f"{file} is not a whole slide that OpenSlide reads. For a plain image, use "
        f"`histoline predict`. Save a slide of another format {CONVERT}."
    )


def _require_plain_samples(file: Path) -> None:
    """OpenSlide would read the first plane alone, and 12 bits in 16 as nearly black."""
    with tifffile.TiffFile(file) as tiff:
        pages = [page for page in full_size_pages(tiff) if not page.is_reduced]
        if pages and pages[0].samplesperpixel != 3 and are_planes(pages):
            raise InputError(f"{file} has a plane for each channel or focus. Save it {CONVERT}.")
        first = tiff.pages.first
        if first.bitspersample > 8 and (bits := min([16, *stated_depths(tiff, first)])) < 16:
            raise InputError(f"{file} has samples of {bits} bits. Save it {CONVERT}.")
