"""Opens PNG and JPEG 2000 files of over 8 bits, which Pillow reads by the container's width."""

import struct
from collections.abc import Iterator

import imagecodecs
import numpy as np
from PIL import ExifTags, Image

from histoline.common.errors import InputError
from histoline.imaging.depth import NO_FIXED_RANGE, image_of
from histoline.imaging.limits import check_size

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
PNG_DEPTH_AT = 24
CODESTREAM_START = b"\xff\x4f\xff\x51"


def at_stated_depth(opened: Image.Image, data: bytes) -> Image.Image:
    """`opened` is Pillow's view of `data`, and is right as it is for 8 bits."""
    if opened.format == "PNG" and data[PNG_DEPTH_AT] == 16:
        samples, stored, stated = imagecodecs.png_decode(data), 16, _significant_bits(data)
    elif opened.format == "JPEG2000" and (stored := _precision(data)) > 8:
        samples, stated = imagecodecs.jpeg2k_decode(data), []
    else:
        return opened
    samples = np.atleast_3d(samples)
    mode = "CMYK" if opened.mode == "CMYK" else MODES[samples.shape[2]]
    image = image_of(samples, mode, stored, stated)
    image.getexif()[ExifTags.Base.Orientation] = opened.getexif().get(ExifTags.Base.Orientation, 1)
    return image


def _significant_bits(png: bytes) -> list[int]:
    """The sBIT chunk has a byte for each channel, and comes before the pixels."""
    kind, place = next(each for each in png_chunks(png) if each[0] in (b"sBIT", b"IDAT"))
    return list(png[place]) if kind == b"sBIT" else []


def png_chunks(png: bytes) -> Iterator[tuple[bytes, slice]]:
    """Each one's kind, and where its content lies."""
    place, kind = 8, b""
    while kind != b"IEND" and place + 8 <= len(png):
        length, kind = struct.unpack_from(">I4s", png, place)
        yield kind, slice(place + 8, place + 8 + length)
        place += 12 + length


def _precision(jpeg_2000: bytes) -> int:
    """From the codestream's own header, which the decoder follows whatever the file's says."""
    start = jpeg_2000.index(CODESTREAM_START)
    right, bottom, left, top, depth = struct.unpack_from(">8x4I18xB", jpeg_2000, start)
    check_size(right - left, bottom - top)
    if depth >= 16:  # The top bit marks signed samples.
        raise InputError(NO_FIXED_RANGE)
    return depth + 1
