"""JPEG tiles that are read straight from the file are OpenSlide's, and so is their damage."""

import numpy as np
import openslide
import pytest
import tifffile

from histoline.common.errors import InputError
from histoline.imaging.jpeg_levels import JpegLevel
from histoline.imaging.slides import Slide
from image_files import pyramid
from support import noise

PIXELS = np.asarray(noise(size=(600, 400)))


def assert_as_openslide(file, left, top, width, height):
    with tifffile.TiffFile(file) as tiff:
        own = JpegLevel(file, tiff.pages[0]).read(left, top, width, height)
    theirs = openslide.OpenSlide(file).read_region((left, top), 0, (width, height)).convert("RGB")
    np.testing.assert_array_equal(own, theirs)


@pytest.mark.parametrize(
    "options",
    [{}, {"subsampling": (1, 1)}, {"compressionargs": {"outcolorspace": "rgb"}}],
    ids=range(3),
)
def test_the_pixels_are_openslides(tmp_path, options):
    file = pyramid(tmp_path / "s.tif", PIXELS, (1, 4), 64, compression="jpeg", **options)
    for box in (0, 0, 600, 400), (63, 65, 130, 1), (128, 64, 64, 64):
        assert_as_openslide(file, *box)
    reduced = openslide.OpenSlide(file).read_region((40, 80), 1, (100, 50)).convert("RGB")
    np.testing.assert_array_equal(Slide(file).read((40, 80, 400, 200), (100, 50)), reduced)


def test_the_real_slides_pixels_are_openslides(shared):
    assert_as_openslide(shared / "slides" / "CMU-1-Small-Region.svs", 701, 903, 1519, 900)


def test_damage_inside_a_tile_is_left_to_openslide(tmp_path):
    file = pyramid(tmp_path / "s.tif", PIXELS, (1, 4), 64, compression="jpeg")
    with tifffile.TiffFile(file) as tiff, file.open("r+b", buffering=0) as stream:
        for index, damage in enumerate([bytes(200), np.random.default_rng(0).bytes(900)]):
            stream.seek(tiff.pages[0].dataoffsets[index] + 1000)
            stream.write(damage)
            assert JpegLevel(file, tiff.pages[0]).read(64 * index, 0, 64, 64) is None
    with pytest.raises(InputError, match="is damaged"):
        Slide(file).read((64, 0, 64, 64), (64, 64))
