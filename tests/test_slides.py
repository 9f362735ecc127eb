"""Whole slides: generated pyramids with a lesion at a known place, through real OpenSlide."""

import json
import os

import numpy as np
import pytest
import tifffile
from PIL import Image

from histoline.imaging.errors import InputError
from histoline.imaging.slides import Slide, Tiling
from histoline.imaging.synthetic import SIZE, Lesion
from histoline.imaging.tissue import choose_tiles, read_overview, tissue_shares
from support import field, histoline, read_csv

GLASS = (240, 238, 228)  # A scanner's yellowish tint.
TISSUE = {(column, row) for column in (1, 2, 3) for row in (1, 2)}
LESION_AT = (3, 1)


def write_slide(file, pixels, microns=0.25):
    with tifffile.TiffWriter(file) as writer:
        for level in (1, 4):
            scale = {"resolution": (1e4 / microns / level,) * 2, "resolutionunit": "CENTIMETER"}
            reduced = np.asarray(Image.fromarray(pixels).reduce(level))
            writer.write(reduced, tile=(256, 256), subfiletype=int(level > 1), **scale)
    return file


@pytest.fixture(scope="module")
def pixels():
    """Five by four tiles and a strip, at twice the size that the demo's model takes."""
    image = Image.new("RGB", (5 * SIZE[0] + 50, 4 * SIZE[1]), GLASS)
    for number, (column, row) in enumerate(sorted(TISSUE)):
        lesion = Lesion(140, 110, 50) if (column, row) == LESION_AT else None
        image.paste(field(lesion, number), (column * SIZE[0], row * SIZE[1]))
    return np.asarray(image.resize((2 * image.width, 2 * image.height), Image.Resampling.LANCZOS))


@pytest.fixture(scope="module")
def slide(pixels, tmp_path_factory):
    return write_slide(tmp_path_factory.mktemp("slide") / "slide.tif", pixels)


def tiling_of(file, microns=0.5):
    slide = Slide(file)
    return Tiling.of(slide, slide.microns_per_pixel, SIZE, microns)


def test_tiles_are_read_at_the_models_resolution(slide):
    tiling = tiling_of(slide)
    assert (tiling.step, tiling.columns, tiling.rows) == ((576, 448), 6, 4)
    assert np.abs(np.asarray(tiling.read(1, 1), int) - np.asarray(field(seed=0))).mean() < 1.5
    assert tiling.box(5, 3) == (2880, 1344, 100, 448)
    assert tiling.read(5, 3).getcolors() == [(SIZE[0] * SIZE[1], GLASS)]


def test_tissue_is_told_from_tinted_glass(slide):
    chosen = choose_tiles(tissue_shares(read_overview(tiling_of(slide))), 0.1)
    assert {(column, row) for row, column in np.argwhere(chosen)} == TISSUE


def test_a_small_hole_in_the_tissue_is_kept_and_a_large_one_is_not():
    shares = np.ones((30, 30), "f")
    shares[2:4, 2:4] = shares[10:25, 10:25] = 0
    assert choose_tiles(shares, 0.1).sum() == 30 * 30 - 15 * 15


@pytest.mark.parametrize(
    ("microns", "message"), [(0.1, "too coarse"), (90, "Check the resolutions")]
)
def test_a_resolution_that_cannot_be_right_is_refused(slide, microns, message):
    with pytest.raises(InputError, match=message):
        tiling_of(slide, microns)


def test_a_printing_resolution_is_not_believed(pixels, tmp_path):
    file = write_slide(tmp_path / "72dpi.tif", pixels, microns=25400 / 72)
    done = histoline("slide", file, "--server", "127.0.0.1:1", cwd=tmp_path)
    assert done.returncode == 2
    assert "--slide-mpp" in done.stderr


def test_a_damaged_tile_is_named_as_damage(pixels, tmp_path):
    file = tmp_path / "slide.tif"
    tifffile.imwrite(file, pixels, tile=(256, 256), compression="zlib")
    with file.open("r+b") as stream:
        stream.seek(os.path.getsize(file) // 2)
        stream.write(bytes(100_000))
    with pytest.raises(InputError, match="is damaged"):
        read_overview(Tiling.of(Slide(file), (0.25, 0.25), SIZE, 0.5))


def test_the_real_slide(shared):
    tiling = tiling_of(shared / "slides" / "CMU-1-Small-Region.svs", 0.499)
    assert tiling.step == SIZE
    assert 0.3 < choose_tiles(tissue_shares(read_overview(tiling)), 0.1).mean() < 0.7


def test_a_slide_is_classified_over_grpc(slide, address, tmp_path):
    unknown = histoline("slide", slide, "--server", address, cwd=tmp_path)
    assert unknown.returncode == 2
    assert "data.microns_per_pixel" in unknown.stderr

    done = histoline(
        "slide", slide, "--server", address, "--model-mpp", 0.5, "--top", 2, cwd=tmp_path
    )
    assert (done.returncode, done.stderr) == (0, "")
    out = tmp_path / "slide-histoline"
    assert sorted(os.listdir(out)) == ["class_map.png", "tiles.csv", "tiles.geojson", "top"]
    rows = read_csv(out / "tiles.csv")
    found = {(int(row["x"]) / 576, int(row["y"]) / 448): row["predicted"] for row in rows}
    assert found == {place: "lesion" if place == LESION_AT else "normal" for place in TISSUE}

    features = json.loads((out / "tiles.geojson").read_text())["features"]
    (lesion,) = [f for f in features if f["properties"]["classification"]["name"] == "lesion"]
    ring = [[1728, 448], [2304, 448], [2304, 896], [1728, 896], [1728, 448]]
    assert (len(features), lesion["geometry"]) == (6, {"type": "Polygon", "coordinates": [ring]})
    assert lesion["properties"]["objectType"] == "tile"

    tops = sorted(os.listdir(out / "top"))
    assert (len(tops), tops[0]) == (3, "lesion_1_x1728_y448.gradcam.png")
    picture = np.asarray(Image.open(out / "class_map.png"), int)
    cell = picture.shape[0] / 4
    for (column, row), label in found.items():
        left, top = int((column + 0.2) * cell * 576 / 448), int((row + 0.2) * cell)
        red, _, blue = picture[top : top + 40, left : left + 40].mean(axis=(0, 1))
        assert (red > blue) == (label == "lesion")
