"""JPEG tiles that are read straight from the file are OpenSlide's, and so is their damage."""

import numpy as np
import openslide
import pytest
import tifffile

from histoline.common.errors import InputError
from histoline.imaging import tissue
from histoline.imaging.jpeg_levels import JpegLevel
from histoline.imaging.slides import Slide, Tiling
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


@pytest.mark.parametrize("size", [(600, 400), (597, 398)])
def test_past_the_edge_they_are_white_as_openslides_are(tmp_path, monkeypatch, size):
    file = pyramid(tmp_path / "s.tif", PIXELS[: size[1], : size[0]], (1, 4), 64, compression="jpeg")
    box, sizes = (400, 200, 400, 400), [(400, 400), (100, 100)]
    with monkeypatch.context() as patch:
        patch.delattr(openslide.OpenSlide, "read_region")
        own = [Slide(file).read(box, each) for each in sizes]
    monkeypatch.setattr(JpegLevel, "suits", lambda _: False)
    theirs = [Slide(file).read(box, each) for each in sizes]
    np.testing.assert_array_equal(own[0], theirs[0])
    assert own[1].getpixel((50, 0)) == own[1].getpixel((0, 50)) == (255, 255, 255)
    # OpenSlide interpolates where the levels' sizes are no exact multiples.
    assert np.abs(np.subtract(own[1], theirs[1], dtype=int)).mean() < 1


def test_an_overviews_blocks_need_no_interpolation(tmp_path, monkeypatch):
    file = pyramid(tmp_path / "s.tif", PIXELS, (1, 4), 64, compression="jpeg")
    tiling = Tiling(Slide(file), (30, 30), (30, 30))
    monkeypatch.setattr(tissue, "OVERVIEW_SIDE", 100)
    whole = tissue.read_overview(tiling).image
    monkeypatch.setattr(tissue, "PIXELS_PER_READ", 55**2)  # Seven tiles a side.
    monkeypatch.delattr(openslide.OpenSlide, "read_region")
    in_blocks = tissue.read_overview(tiling).image
    assert np.median(np.abs(np.subtract(whole, in_blocks, dtype=int))) == 0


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
