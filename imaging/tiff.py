"""Opens the image in a TIFF file, which may also hold thumbnails."""

import io
from typing import Any

import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageChops

from histoline.common.errors import InputError
from histoline.imaging.channels import ome_pixels, require_brightfield, rgb_order
from histoline.imaging.depth import NO_FIXED_RANGE, Samples, bits_for, image_of
from histoline.imaging.limits import check_size
from histoline.imaging.slide_files import CUT_SLIDE, WHOLE_SLIDE, holds_slide, points_past_its_end

GREY, INVERTED = tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.MINISWHITE
# By photometric interpretation and samples per pixel.
DEEP_MODES = {
    (GREY, 1): "L",
    (INVERTED, 1): "L",
    (GREY, 2): "LA",
    (tifffile.PHOTOMETRIC.RGB, 3): "RGB",
    (tifffile.PHOTOMETRIC.RGB, 4): "RGBA",
    (tifffile.PHOTOMETRIC.SEPARATED, 4): "CMYK",
}


def open_tiff(data: bytes) -> Image.Image:
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        if not file.pages:
            raise InputError("damaged or cut short (it has no page)")
        if holds_slide(file):
            raise InputError(CUT_SLIDE if points_past_its_end(file) else WHOLE_SLIDE)
        pages = full_size_pages(file)
        first = pages[0]
        check_size(first.imagewidth, first.imagelength)
        if first.imagedepth > 1:
            raise InputError(f"a stack of {first.imagedepth} focal planes: save one of them")
        if are_planes(pages):
            return _oriented_as(first, _from_planes(file, pages))
        if first.bitspersample > 8:
            return _oriented_as(first, _from_deep_page(file, first))
    image = Image.open(io.BytesIO(data), formats=["TIFF"])
    image.seek(first.index)
    return image


def full_size_pages(file: Any) -> list[Any]:
    pages = [page.aspage() for page in file.pages]
    largest = max(page.imagewidth * page.imagelength for page in pages)
    return [page for page in pages if page.imagewidth * page.imagelength == largest]


def are_planes(pages: list[Any]) -> bool:
    """Of which Pillow and OpenSlide would read the first alone."""
    first = pages[0]
    has_alpha = first.samplesperpixel == 2 and any(first.extrasamples)
    return len(pages) > 1 or (first.photometric == GREY and first.samplesperpixel > 1 + has_alpha)


def stated_depths(file: Any, page: Any) -> list[int]:
    """The bits in use, by each tag that speaks of them."""
    highest = [page.tags.valueof(name, 0) for name in ("MaxSampleValue", "SMaxSampleValue")]
    if file.is_imagej:
        highest += [file.imagej_metadata.get(name, 0) for name in ("max", "Ranges")]
    depths = [bits_for(np.max(each)) for each in highest]
    if (pixels := ome_pixels(file)) is not None:
        depths.append(int(pixels.get("SignificantBits", 0)))
    return [bits for bits in depths if bits]


def _from_planes(file: Any, pages: list[Any]) -> Image.Image:
    order = rgb_order(file, pages)
    samples = np.dstack([_samples(page) for page in pages])[..., order]
    mode, first = "RGBA"[: len(order)], pages[0]
    image = image_of(samples, mode, first.bitspersample, stated_depths(file, first))
    require_brightfield(image)
    return image


def _from_deep_page(file: Any, page: Any) -> Image.Image:
    """Pillow misreads some of these without an error, such as 48 bits in separate planes."""
    mode = DEEP_MODES.get((page.photometric, page.samplesperpixel))
    if mode is None:
        raise InputError(f"its {page.samplesperpixel} channels are not grey, RGB or CMYK")
    image = image_of(_samples(page), mode, page.bitspersample, stated_depths(file, page))
    return ImageChops.invert(image) if page.photometric == INVERTED else image


def _samples(page: Any) -> Samples:
    if page.dtype not in (np.uint8, np.uint16) or page.bitspersample < 8:
        raise InputError(NO_FIXED_RANGE)
    samples = page.asarray()
    return np.moveaxis(samples, 0, -1) if page.axes.startswith("S") else np.atleast_3d(samples)


def _oriented_as(page: Any, image: Image.Image) -> Image.Image:
    image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
    return image
