"""`data inspect` on whole slides, and its pictures."""

import shutil

import numpy as np
import pytest
from PIL import Image
from shapely import affinity

from forking import forked
from histoline.imaging.class_map import class_colours
from made_outlines import write_outlines
from made_scans import write_dicom
from made_slides import plan_of, synthetic_tiles, write_diagnosed_cohort, write_slide
from support import histoline

PLAN = plan_of("......", ".LLnnn", ".LLnnn")
LESION, NORMAL = class_colours(["lesion", "normal"])


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, tiles = tmp_path_factory.mktemp("slides"), synthetic_tiles()
    slides = [write_slide(folder / f"s{number}.tif", PLAN, tiles) for number in range(3)]
    for slide, form in zip(slides, ["qupath", "asap", "halo"], strict=True):
        slide.outline(form)
    return slides


@pytest.fixture
def data(made, tmp_path):
    return shutil.copytree(made[0].file.parent, tmp_path / "data")


def inspect(data, *words):
    pictures = ["--pictures", data.parent / "pictures", "--set", "data.tile_size=96"]
    return forked("data", "inspect", data, *pictures, *words)


def picture(data, name):
    return Image.open(data.parent / "pictures" / f"{name}.tiles.png")


def area_of(colour, image):
    """Tissue shades a tile's colour, and keeps its hue."""
    pixels = np.asarray(image.reduce(4), float) + 1
    hue = np.add(colour, 1) / (max(colour) + 1)
    return (np.abs(pixels / pixels.max(axis=2, keepdims=True) - hue).max(axis=2) < 0.03).sum()


def test_slides_are_counted_and_drawn(data, tmp_path):
    done = inspect(data, "--set", "data.max_tiles=5", "--out", tmp_path / "workspace")
    assert (done.returncode, done.stderr) == (0, "")
    for words in (
        "Slides: 3",
        "Slides with each class: lesion (3), normal (3)",
        "Classes: normal (15), lesion (12)",
        "Patients or slides: 3",
        "Tiles left out: glass 54, over the cap 3",
    ):
        assert words in done.stdout
    for name in "s0.tif", "s1.tif", "s2.tif":
        image = picture(data, name)
        assert area_of(NORMAL, image) / area_of(LESION, image) == pytest.approx(5 / 4, abs=0.05)
    assert len(list((tmp_path / "workspace").rglob("*.png"))) == 27


def test_a_slide_is_drawn_where_its_outlines_miss_it(data, made):
    large = [(a, affinity.scale(b, 4, 4, origin=(0, 0))) for a, b in made[0].regions]
    write_outlines(data / "s0.tif", large)
    done = inspect(data)
    assert done.returncode == 2
    for text in done.stderr, picture(data, "s0.tif").info["Description"]:
        assert "outside s0.tif" in text
    assert area_of(NORMAL, picture(data, "s1.tif")) > 1000


@pytest.mark.slow
def test_unnamed_regions_are_drawn_and_then_mapped(data, made):
    (_, lesion), normal = made[0].regions
    write_outlines(data / "s0.tif", [("", lesion), normal])
    done = inspect(data)
    assert done.returncode == 2
    for text in done.stderr, picture(data, "s0.tif").info["Description"]:
        assert "--set data.label_map.unnamed=CLASS" in text
    done = inspect(data, "--set", "data.label_map.unnamed=lesion")
    assert "Classes: normal (18), lesion (12)" in done.stdout
    assert area_of(LESION, picture(data, "s0.tif")) > 1000


@pytest.mark.slow
def test_diagnosed_slides_are_drawn_and_a_dicom_series_is_one(tmp_path):
    (*_, last) = write_diagnosed_cohort(data := tmp_path / "data", 8, scales=(1,))
    write_dicom(data / "series", Image.open(last.file))
    last.file.unlink()
    manifest = data / "manifest.csv"
    manifest.write_text(manifest.read_text().replace(last.file.name, "series"))
    done = inspect(data)
    assert "Slides with each diagnosis: lesion (4), normal (4)" in done.stdout
    assert area_of(LESION, picture(data, "series")) > 1000


@pytest.mark.slow
def test_pictures_replace_nothing_else_and_need_slides(data, small_data):
    (own := data.parent / "pictures" / "s1.tif.tiles.png").parent.mkdir()
    Image.new("RGB", (9, 9)).save(own)
    assert "is not an earlier picture of" in inspect(data).stderr
    assert Image.open(own).size == (9, 9)
    inside = histoline("data", "inspect", data, "--pictures", data / "pictures")
    assert "must be outside the data folder" in inside.stderr
    assert "has none" in histoline("data", "inspect", small_data, "--pictures", own.parent).stderr
