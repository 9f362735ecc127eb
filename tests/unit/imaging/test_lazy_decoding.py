"""A file that the SavedModel reads as it is need not be decoded by its client."""

import struct
import zlib

import pytest
from PIL import ExifTags, Image, ImageFile

from histoline.imaging.decode import decode_picture
from support import encode, noise

IMAGE = noise(size=(40, 30))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_only_the_header_is_read(monkeypatch, kind):
    data = encode(IMAGE, kind)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("It was decoded"))
    picture = decode_picture(data, lazily=True)
    assert (picture.rgb.size, picture.encoded()) == (IMAGE.size, data)


@pytest.mark.parametrize("place", [33, -12], ids=["before the pixels", "after them"])
def test_a_png_is_turned_wherever_it_says_so(place):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    chunk, data = b"eXIf" + exif.tobytes().removeprefix(b"Exif\0\0"), encode(IMAGE, "PNG")
    whole = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    picture = decode_picture(data[:place] + whole + data[place:], lazily=True)
    assert picture.original is None
    assert picture.rgb.tobytes() == IMAGE.rotate(-90, expand=True).tobytes()
