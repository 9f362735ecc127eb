"""The rules of tile quality, on real tissue."""

from functools import reduce

import pytest
from PIL import Image, ImageChops, ImageFilter

from histoline.imaging.quality import Quality
from histoline.imaging.slides import Slide, Tiling
from histoline.imaging.tissue import read_overview
from made_slides import plan_of, synthetic_tiles, write_slide
from support import noise

KATHER = Quality(0.495)


def tiles_of(shared, kind):
    files = sorted(shared.glob(f"kather2016/*{kind}/*"))[1::10]
    return [Image.open(file).convert("RGB") for file in files]


def tinted(tile, colour):
    return ImageChops.multiply(tile, Image.new("RGB", tile.size, colour))


@pytest.mark.parametrize("kind", ["TUMOR", "LYMPHO", "DEBRIS", "MUCOSA", "ADIPOSE"])
def test_clean_tissue_is_rarely_lost(shared, kind):
    assert sum(bool(KATHER.fault(tile)) for tile in tiles_of(shared, kind)) <= 1


@pytest.mark.parametrize(
    ("fault", "spoil"),
    [
        ("blur", lambda tile: tile.filter(ImageFilter.GaussianBlur(4))),
        ("blur", lambda tile: tile.filter(ImageFilter.GaussianBlur(12))),
        ("fold", lambda tile: reduce(ImageChops.multiply, map(tile.rotate, (0, 90, 180)))),
        ("pen", lambda tile: tinted(tile, (50, 160, 100))),
        ("pen", lambda tile: tinted(tile, (50, 90, 210))),
        ("pen", lambda tile: tinted(tile.convert("L").convert("RGB"), (40, 40, 40))),
    ],
)
def test_each_fault_is_named(shared, fault, spoil):
    found = [KATHER.fault(spoil(tile)) for tile in tiles_of(shared, "TUMOR")]
    assert found.count(fault) >= 0.8 * len(found)


def test_an_enlarged_tile_is_not_taken_for_blur():
    enlarged = noise(size=(16, 16)).resize((96, 96), Image.Resampling.BICUBIC)
    assert Quality(1, enlargement=6).fault(enlarged, ["blur"]) is None
    assert Quality(1).fault(enlarged, ["blur"]) == "blur"


def test_a_blue_stain_is_no_pen(tmp_path):
    draw = synthetic_tiles()
    made = write_slide(tmp_path / "s.tif", plan_of("nn"), lambda c: tinted(draw(c), (90, 200, 250)))
    tiling = Tiling.of(Slide(made.file), (0.5, 0.5), (96, 96), 0.5)
    assert Quality(0.5).fault(tiling.read(0, 0)) == "pen"
    assert Quality.of(read_overview(tiling), 0.5).fault(tiling.read(0, 0)) is None
