"""A whole slide is never taken for a tile, and a damaged one gets its cause."""

import shutil

import numpy as np
import pytest
import tifffile

from histoline.common.errors import InputError
from histoline.imaging.decode import decode_picture, read_picture
from histoline.imaging.files import find_images
from histoline.imaging.slides import Slide
from image_files import pyramid, tiff
from support import encode, listed, noise

PIXELS = np.asarray(noise(size=(700, 600)))
APERIO = "Aperio Image Library v11\n700x600 (256x256) RAW|MPP = 0.5"
ADVICE = r"whole slide.*`histoline slide`"


def aperio(file):
    return pyramid(file, PIXELS, [1], description=APERIO)


def with_sub_levels(file):
    with tifffile.TiffWriter(file, ome=True) as writer:
        writer.write(PIXELS, tile=(256, 256), subifds=1)
        writer.write(PIXELS[::2, ::2], tile=(256, 256), subfiletype=1)


def past_the_limit_on_bytes(file):
    with pyramid(file, PIXELS, [1, 2]).open("ab") as stream:
        stream.truncate(10**9)


SLIDES = {
    "small.svs": aperio,
    "renamed.png": aperio,
    "pyramid.tif": lambda file: pyramid(file, PIXELS, [1, 4]),
    "no suffix": lambda file: pyramid(file, PIXELS[:256, :256], [1, 2, 4], 32),
    "levels.ome.tif": with_sub_levels,
    "large.tif": past_the_limit_on_bytes,
    "long.tif": lambda file: pyramid(file, np.zeros((16, 20_000, 3), np.uint8), [1], 16),
    "preview.MRXS": lambda file: file.write_bytes(encode(noise(), "JPEG")),
    "index.vms": lambda file: file.write_text("[Virtual Microscope Specimen]"),
    "overview.vsi": lambda file: file.write_bytes(tiff(PIXELS)),
    "strips.ndpi": lambda file: file.write_bytes(tiff(PIXELS)),
}


@pytest.mark.parametrize("name", SLIDES)
def test_a_slide_is_found_and_refused_with_advice(tmp_path, name):
    SLIDES[name](file := tmp_path / name)
    assert find_images(tmp_path) == [file]
    with pytest.raises(InputError, match=ADVICE):
        read_picture(file)
    for data in file, tmp_path:
        with pytest.raises(InputError, match=ADVICE):
            listed(data)


@pytest.mark.parametrize(
    ("side", "own", "thumbnail"),
    [
        (600, {"tile": (256, 256)}, None),
        (600, {"tile": (256, 256)}, {}),
        (256, {"tile": (64, 64)}, {"tile": (64, 64)}),
        (600, {"description": APERIO, "metadata": None}, None),
    ],
)
def test_a_tile_in_tiles_or_with_a_thumbnail_is_no_slide(tmp_path, side, own, thumbnail):
    pixels = PIXELS[:side, :side]
    with tifffile.TiffWriter(tmp_path / "tile.tif") as writer:
        writer.write(pixels, **own)
        if thumbnail is not None:
            writer.write(pixels[::4, ::4], subfiletype=1, **thumbnail)
    np.testing.assert_array_equal(read_picture(tmp_path / "tile.tif").rgb, pixels)


def test_the_real_slides_bytes_are_refused(shared):
    with pytest.raises(InputError, match=ADVICE):
        decode_picture((shared / "slides" / "CMU-1-Small-Region.svs").read_bytes())


def assert_cut_short(file, share):
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(InputError, match=r"cut short.*Copy it again"):
        Slide(file).read((0, 0, 700, 600), (700, 600))
    with pytest.raises(InputError, match=r"cut short|is empty"):
        read_picture(file)


@pytest.mark.parametrize("share", [0, 0.00001, 0.3, 0.6])
@pytest.mark.parametrize("name", ["slide.svs", "slide.tif"])
def test_a_slide_that_is_cut_short_is_named_as_that(tmp_path, name, share):
    assert_cut_short(pyramid(tmp_path / name, PIXELS, [1, 2], description=APERIO), share)


@pytest.mark.parametrize("share", [0.3, 0.7, 0.99])
def test_the_real_slide_cut_short(shared, tmp_path, share):
    file = shutil.copyfile(shared / "slides" / "CMU-1-Small-Region.svs", tmp_path / "cut.svs")
    assert_cut_short(file, share)


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        (PIXELS.transpose(2, 0, 1), {"photometric": "minisblack"}, "plane for each channel"),
        (PIXELS * np.uint16(16), {"extratags": [(281, "H", 3, (4095,) * 3)]}, "12 bits"),
    ],
    ids=range(2),
)
def test_a_slide_that_openslide_would_misread_is_refused(tmp_path, samples, options, cause):
    tifffile.imwrite(tmp_path / "slide.tif", samples, tile=(256, 256), **options)
    with pytest.raises(InputError, match=cause):
        Slide(tmp_path / "slide.tif")
