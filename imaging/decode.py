"""Turns image files into upright 8-bit RGB, and into bytes that the SavedModel reads alike."""

import contextlib
import hashlib
import io
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from histoline.common.errors import InputError, about
from histoline.imaging.deep import at_stated_depth, png_chunks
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


def read_picture(path: Path, *, lazily: bool = False) -> Picture:
    with about(path):
        return decode_picture(read_file(path), lazily=lazily)


def decode_picture(data: bytes, *, lazily: bool = False) -> Picture:
    """`lazily` only checks a file that the SavedModel can take as it is."""
    if not data:
        raise InputError("the file is empty")
    check_bytes(len(data))
    try:
        if data.startswith(b"\x89PNG"):
            # Decoding alone skips the checksums, which TensorFlow enforces.
            _open_header(data).verify()
        image = _open(data)
        if not _is_plain(image, data):
            return Picture(_to_rgb(ImageOps.exif_transpose(image)))
        if lazily and image.format == "JPEG":
            _check_jpeg(data)
        return Picture(image if lazily else _plain_pixels(image, data), data)
    except UnidentifiedImageError as error:
        raise InputError(f"not a readable {FORMATS} image") from error
    except Image.DecompressionBombError as error:
        raise InputError(TOO_MANY_PIXELS) from error
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Decoders raise errors of every kind for damaged files.
        raise InputError(f"damaged or cut short ({error})") from error


def _is_plain(image: Image.Image, data: bytes) -> bool:
    """Whether TensorFlow decodes the file to the same pixels."""
    if image.format not in ("PNG", "JPEG") or image.mode != "RGB":
        return False
    # A PNG's own `getexif` decodes it all, to find what follows the pixels.
    has_late_notes = image.format == "PNG" and not _ends_with_pixels(data)
    exif = image.getexif() if has_late_notes else Image.Image.getexif(image)
    is_upright = exif.get(ExifTags.Base.Orientation, 1) == 1
    return is_upright and not image.has_transparency_data and data.endswith(PROPER_ENDINGS)


def _check_jpeg(data: bytes) -> None:
    """It has no checksums. A draft reads it all, and skips most of the arithmetic."""
    image = _open_header(data)
    image.draft("L", (1, 1))
    image.load()


def _plain_pixels(image: Image.Image, data: bytes) -> Image.Image:
    if image.format == "PNG":  # In half of Pillow's time, which has the last word on any damage.
        with contextlib.suppress(RuntimeError, ValueError):
            pixels = np.empty((image.height, image.width, 3), np.uint8)
            return Image.fromarray(imagecodecs.spng_decode(data, out=pixels))
    return _to_rgb(image)


def _ends_with_pixels(png: bytes) -> bool:
    kinds = [kind for kind, _ in png_chunks(png)]
    return kinds[-2:] == [b"IDAT", b"IEND"]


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
