"""Turns image files into upright 8-bit RGB, and into bytes that the SavedModel reads alike."""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from histoline.common.errors import InputError, about
from histoline.imaging.deep import at_stated_depth
from histoline.imaging.files import FORMATS, read_file
from histoline.imaging.limits import TOO_MANY_PIXELS, check_bytes, check_size
from histoline.imaging.slide_files import TIFF_MAGIC
from histoline.imaging.tiff import open_tiff

# Pillow forgives a PNG or JPEG that lacks its last marker. TensorFlow does not.
PROPER_ENDINGS = (b"IEND\xaeB`\x82", b"\xff\xd9")


@dataclass(frozen=True)
class Picture:
    rgb: Image.Image
    # The file's own bytes, where TensorFlow decodes them to the same pixels.
    original: bytes | None = None

    def encoded(self) -> bytes:
        """PNG or JPEG bytes for the SavedModel."""
        if self.original is not None:
            return self.original
        # Tissue has no repeats to search for. This is seven times as quick as Pillow, and smaller.
        plain, up = imagecodecs.PNG.STRATEGY.HUFFMAN_ONLY, imagecodecs.PNG.FILTER.UP
        return bytes(
            imagecodecs.png_encode(np.asarray(self.rgb), level=1, strategy=plain, filter=up)
        )

    def digest(self) -> str:
        """Equal for two files exactly when their pixels are."""
        return hashlib.sha256(str(self.rgb.size).encode() + self.rgb.tobytes()).hexdigest()[:32]


def read_picture(path: Path) -> Picture:
    with about(path):
        return decode_picture(read_file(path))


def decode_picture(data: bytes) -> Picture:
    if not data:
        raise InputError("the file is empty")
    check_bytes(len(data))
    try:
        if data.startswith(b"\x89PNG"):
            # Decoding alone skips the checksums, which TensorFlow enforces.
            _open_header(data).verify()
        image = _open(data)
        is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        is_plain = image.format in ("PNG", "JPEG") and image.mode == "RGB" and is_upright
        keep_bytes = is_plain and not image.has_transparency_data and data.endswith(PROPER_ENDINGS)
        return Picture(_to_rgb(ImageOps.exif_transpose(image)), data if keep_bytes else None)
    except UnidentifiedImageError as error:
        raise InputError(f"not a readable {FORMATS} image") from error
    except Image.DecompressionBombError as error:
        raise InputError(TOO_MANY_PIXELS) from error
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Decoders raise errors of every kind for damaged files.
        raise InputError(f"damaged or cut short ({error})") from error


def _open(data: bytes) -> Image.Image:
    if data.startswith(TIFF_MAGIC):
        return open_tiff(data)
    return at_stated_depth(_open_header(data), data)


def _open_header(data: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "JPEG2000", "BMP", "WEBP"))
    check_size(*image.size)
    return image


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    rgb = image.convert("RGB")
    rgb.info.clear()
    return rgb
