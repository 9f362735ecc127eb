"""Samples of over 8 bits, and colours that are kept as planes."""

import imagecodecs
import numpy as np
import pytest

from histoline.common.errors import InputError
from histoline.imaging.decode import decode_picture
from image_files import png, tiff
from support import field

RGB = np.asarray(field().crop((0, 0, 64, 48)))
PLANES = RGB.transpose(2, 0, 1)
NAMES = ["Red", "Green", "Blue"]


def deep(bits, pixels=RGB):
    return (pixels.astype(np.uint32) * (2**bits - 1) // 255).astype(np.uint16)


def deep_png(samples, significant=b""):
    rows = b"".join(b"\0" + row.tobytes() for row in samples.astype(">u2"))
    return png(64, 48, 16, 2, rows, significant)


def with_maximum(samples, most, tag=281):
    return tiff(samples, extratags=[(tag, "H", 3, (most,) * 3)])


def ome(planes, axes="CYX", **metadata):
    return tiff(planes, ome=True, photometric="minisblack", metadata={"axes": axes, **metadata})


def imagej(planes, axes="CYX", **metadata):
    return tiff(planes, imagej=True, metadata={"axes": axes, **metadata})


DEPTHS = {
    "MaxSampleValue": lambda n: with_maximum(deep(n), 2**n - 1),
    "SMaxSampleValue": lambda n: with_maximum(deep(n), 2**n - 1, tag=341),
    "the brightest sample": lambda n: with_maximum(deep(n), int(deep(n).max())),
    "stretched, and tagged": lambda n: with_maximum(deep(16), 2**n - 1),
    "BitsPerSample": lambda n: tiff(deep(n), bitspersample=n),
    "OME": lambda n: tiff(deep(n), ome=True, metadata={"SignificantBits": n}),
    "OME planes": lambda n: ome(deep(n, PLANES), SignificantBits=n, Channel={"Name": NAMES}),
    "ImageJ": lambda n: imagej(deep(n, PLANES), Ranges=(0, 2**n - 1) * 3),
    "sBIT": lambda n: deep_png(deep(n), bytes([n] * 3)),
    "sBIT, stretched": lambda n: deep_png(deep(16), bytes([n] * 3)),
    "JPEG 2000": lambda n: imagecodecs.jpeg2k_encode(deep(n), bitspersample=n),
    "codestream": lambda n: imagecodecs.jpeg2k_encode(deep(n), bitspersample=n, codecformat="j2k"),
}


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("kind", DEPTHS)
def test_the_depth_is_the_one_that_the_file_states(kind, bits):
    picture = decode_picture(DEPTHS[kind](bits))
    np.testing.assert_array_equal(picture.rgb, RGB)
    np.testing.assert_array_equal(decode_picture(picture.encoded()).rgb, RGB)


@pytest.mark.parametrize("bits", [8, 12, 14])
@pytest.mark.parametrize("write", [tiff, deep_png, imagecodecs.jpeg2k_encode])
def test_an_image_that_would_be_nearly_black_is_refused(write, bits):
    samples = deep(bits)
    samples[0, 0] = 65535  # A stuck pixel.
    with pytest.raises(InputError, match=r"nearly black.*MaxSampleValue"):
        decode_picture(write(samples))


def test_a_dark_image_of_a_stated_depth_is_read():
    data = with_maximum(deep(12, RGB // 8), 4095)
    np.testing.assert_array_equal(decode_picture(data).rgb, RGB // 8)


def tables(*order):
    return [np.outer(np.eye(3)[each], range(256)).astype(np.uint8) for each in order]


COLOUR_PLANES = {
    "OME": ome(PLANES, Channel={"Name": NAMES}),
    "OME, blue first": ome(PLANES[::-1], Channel={"Name": ["ch1 B", "ch2 G", "ch3 R"]}),
    "OME, by colour": ome(PLANES[::-1], Channel={"Color": [0xFFFF, 0xFF00FF, -0xFFFF01]}),
    "OME, unnamed": ome(PLANES),
    "ImageJ": imagej(PLANES, mode="composite"),
    "ImageJ, by label": imagej(PLANES[[1, 2, 0]], "ZYX", Labels=["Green", "Blue", "Red"]),
    "ImageJ, by table": imagej(PLANES[::-1], LUTs=tables(2, 1, 0)),
    "tifffile's axes": tiff(PLANES, photometric="minisblack", metadata={"axes": "CYX"}),
    "grey samples": tiff(PLANES, photometric="minisblack", planarconfig="separate"),
}


@pytest.mark.parametrize("kind", COLOUR_PLANES)
def test_planes_of_red_green_and_blue_are_one_image(kind):
    np.testing.assert_array_equal(decode_picture(COLOUR_PLANES[kind]).rgb, RGB)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (ome(PLANES, "ZYX"), "stack of 3"),
        (imagej(PLANES, "TYX"), "stack of 3"),
        (ome(np.stack([PLANES] * 2), "ZCYX", Channel={"Name": NAMES}), "stack of 6"),
        (tiff(np.stack([RGB] * 3), photometric="rgb"), "stack of 3"),
        (ome(PLANES, Channel={"Name": ["DAPI", "FITC", "Texas Red"]}), "DAPI, FITC, Texas Red"),
        (ome(PLANES[:2]), "2 channels"),
        (imagej(PLANES // 16), "fluorescence"),
    ],
    ids=range(7),
)
def test_other_stacks_are_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        decode_picture(data)
