"""Whole slides: generated pyramids with a lesion at a known place, through real OpenSlide."""

import json
import os

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from histoline.common.errors import InputError
from histoline.imaging.slides import Slide, Tiling
from histoline.imaging.synthetic import SIZE, Lesion
from histoline.imaging.tissue import choose_tiles, read_overview, tissue_shares
from image_files import pyramid
from support import field, histoline, read_csv

GLASS = (240, 238, 228)  # A scanner's yellowish tint.
TISSUE = {(column, row) for column in (1, 2, 3) for row in (1, 2)}
LESION_AT = (3, 1)
STAIN = (170, 90, 170)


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
    assert places_of(tiling_of(slide)) == TISSUE


def places_of(tiling):
    chosen = choose_tiles(tissue_shares(read_overview(tiling)), 0.1)
    return {(column, row) for row, column in np.argwhere(chosen).tolist()}


RESOLUTIONS = {"stated": lambda step: 0.5 * step, "repeated": lambda _: 0.5, "none": None}


@pytest.mark.parametrize("resolutions", RESOLUTIONS)
@pytest.mark.parametrize(
    ("steps", "tile", "padded"),
    [
        ((1, 2, 4), 256, (2, 4)),
        ((1, 3, 9), 128, (3, 9)),
        ((1, 4, 16), 240, (4, 16)),
        ((1, 2, 4, 8, 16), 512, (1, 2, 4, 8, 16)),
        ((1, 3), 256, ()),
    ],
    ids=str,
)
def test_a_levels_scale_is_not_its_padded_size(tmp_path, steps, tile, padded, resolutions):
    pixels = np.full((1330, 4500, 3), 245, np.uint8)
    pixels[864:1152, 4032:4320] = STAIN
    # The full size's padding is part of the slide. A level's is not, whatever its colour.
    layout = {"padded": padded, "padding": 245 if 1 in padded else STAIN, "compression": "zlib"}
    file = pyramid(
        tmp_path / "s.tif", pixels, steps, tile, stated=RESOLUTIONS[resolutions], **layout
    )
    for step in steps:
        tiling = Tiling.of(Slide(file), (0.5, 0.5), (288 // step,) * 2, 0.5 * step)
        assert np.abs(np.asarray(tiling.read(14, 3)).mean((0, 1)) - STAIN).max() < 3
    assert places_of(tiling) == {(14, 3)}


def test_a_padded_level_is_still_used_where_its_scale_is_certain(tmp_path):
    file = pyramid(tmp_path / "s.tif", np.zeros((700, 4500, 3), np.uint8), (1, 4), padded=[4])
    assert Slide(file).pixels_to_read((0, 0, 400, 400), (100, 100)) == 100 * 100


def flat_slide(file, image):
    tifffile.imwrite(file, np.asarray(image), tile=(256, 256), compression="jpeg")
    return Tiling.of(Slide(file), (0.5, 0.5), SIZE, 0.5)


INKS = {"green": (50, 160, 100), "blue": (50, 90, 210), "black": (35, 28, 48), "red": (205, 35, 50)}


@pytest.mark.parametrize("blur", [0, 10])
@pytest.mark.parametrize("ink", INKS)
def test_a_pen_mark_is_no_tissue_and_hides_none(pixels, tmp_path, ink, blur):
    image = Image.fromarray(pixels).reduce(2)
    pen = Image.new("RGB", image.size, "white")
    ImageDraw.Draw(pen).ellipse((60, 40, 1420, 860), outline=INKS[ink], width=90)
    image = ImageChops.multiply(image, pen.filter(ImageFilter.GaussianBlur(blur)))
    assert places_of(flat_slide(tmp_path / "slide.tif", image)) == TISSUE


DENSITIES = {"haematoxylin": (0.7, 0.6, 0.3), "DAB": (0.3, 0.6, 0.8), "blood": (0.15, 0.9, 0.8)}


@pytest.mark.parametrize("stain", DENSITIES)
def test_tissue_in_a_pens_colour_is_tissue(pixels, tmp_path, stain):
    image = Image.fromarray(pixels).reduce(2)
    clear = np.asarray(image.convert("L"))[..., None] / 238
    image = Image.fromarray(np.uint8(np.minimum(clear, 1) ** DENSITIES[stain] * GLASS))
    assert places_of(flat_slide(tmp_path / "slide.tif", image)) == TISSUE


def test_real_fat_at_the_rim_is_tissue_and_real_glass_is_not(shared, tmp_path):
    kinds = ["07_ADIPOSE", "07_ADIPOSE", "01_TUMOR", "08_EMPTY", "08_EMPTY"]
    files = {kind: iter(sorted((shared / "kather2016" / kind).iterdir())) for kind in kinds}
    rows = [np.hstack([Image.open(next(files[kind])) for _ in range(150)]) for kind in kinds]
    slide = Slide(pyramid(tmp_path / "slide.tif", np.vstack(rows), [1]))
    shares = tissue_shares(read_overview(Tiling.of(slide, (0.5, 0.5), (150, 150), 0.5)))
    chosen = shares >= 0.1
    assert chosen[2].all()
    assert chosen[:2].mean() > 0.93
    assert chosen[3:].mean() < 0.05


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
    assert sorted(os.listdir(out)) == [
        *("class_map.png", "regions.geojson", "slide.json", "slides.csv"),
        *("tiles.csv", "tiles.geojson", "top"),
    ]
    (summary,) = read_csv(out / "slides.csv")
    assert (summary["predicted"], summary["tiles"]) == ("", "6")
    assert "No patient or slide is given a class" in done.stdout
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
