"""A file that the SavedModel reads as it is need not be decoded by its client."""

import struct
import zlib

import pytest
from PIL import ExifTags, Image

from histoline.common.errors import InputError
from histoline.imaging.decode import decode_picture
from support import encode, noise

IMAGE = noise(size=(40, 30))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_the_file_is_checked_and_passed_on(kind):
    picture = decode_picture(data := encode(IMAGE, kind), lazily=True)
    assert picture.rgb.tile  # What Pillow has yet to decode.
    assert (picture.rgb.size, picture.encoded()) == (IMAGE.size, data)
    with pytest.raises(InputError, match="damaged"):
        decode_picture(data[:-100] + b"\xff\xc0" + data[-98:], lazily=True)


@pytest.mark.parametrize("place", [33, -12], ids=["before the pixels", "after them"])
def test_a_png_is_turned_wherever_it_says_so(place):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    chunk, data = b"eXIf" + exif.tobytes().removeprefix(b"Exif\0\0"), encode(IMAGE, "PNG")
    whole = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    picture = decode_picture(data[:place] + whole + data[place:], lazily=True)
    assert picture.original is None
    assert picture.rgb.tobytes() == IMAGE.rotate(-90, expand=True).tobytes()
