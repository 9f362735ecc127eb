"""Which class outlines give a tile, and which outlines cannot be right."""

import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely import affinity, box

from histoline.common.errors import InputError
from histoline.datasets.outlines.checks import require_on_tissue
from histoline.datasets.outlines.covering import MIXED, UNOUTLINED, tile_classes, tile_cover
from histoline.datasets.outlines.regions import Outlines, Region
from histoline.datasets.outlines.shapes import polygon
from histoline.imaging.slides import Tiling


def grid(width, height, step=(100, 100), left=0, top=0):
    slide = SimpleNamespace(file=Path("s.svs"), width=width, height=height, left=left, top=top)
    return Tiling(slide, step, step)


def outlines_of(*regions, **label_map):
    numbered = [Region(f"object {n}", *each) for n, each in enumerate(regions, start=1)]
    return Outlines("s.geojson", "QuPath", numbered, label_map)


def drawn(*regions, columns=6, **label_map):
    """The first row of tiles, for regions given as (class, first x, last x)."""
    outlines = outlines_of(*[(name, box(a, 0, b, 100)) for name, a, b in regions], **label_map)
    letters = dict(enumerate(outlines.classes)) | {UNOUTLINED: ".", MIXED: "?"}
    return "".join(letters[each] for each in tile_classes(outlines, grid(100 * columns, 100))[0])


COORDINATES = st.integers(-2, 12).map(lambda n: n * 50) | st.integers(-9999, 60_000).map(
    lambda n: n / 100
)


@given(st.lists(st.tuples(COORDINATES, COORDINATES), min_size=3, max_size=12))
def test_a_tiles_cover_is_its_exact_share(points):
    shape, tiling = polygon(np.array(points, float)) - box(120, 130, 210, 260), grid(530, 400)
    lefts, tops = np.meshgrid([0, 100, 200, 300, 400, 430], [0, 100, 200, 300])
    expected = shapely.area(shapely.intersection(box(lefts, tops, lefts + 100, tops + 100), shape))
    assert tile_cover(shape, tiling) == pytest.approx(expected / 100**2, abs=1e-9)


def test_a_slide_that_is_smaller_than_a_tile():
    assert tile_cover(box(0, 0, 20, 30), grid(40, 30)).tolist() == [[0.5]]


@pytest.mark.parametrize(
    ("regions", "expected"),
    [
        ([], "......"),
        ([("a", 25, 374)], "aaa?.."),
        ([("a", 100, 201)], ".a?..."),
        ([("a", 0, 150), ("a", 140, 300)], "aaa..."),
        ([("a", 0, 195), ("b", 195, 294), ("a", 294, 400)], "aa?a.."),
        ([("b", 200, 400), ("a", 0, 600)], "aabbaa"),
        ([("a", 0, 600), ("b", 100, 500), ("a", 200, 300)], "ababba"),
        ([("a", 0, 400), ("b", 200, 410)], "aabb?."),
        ([("a", 0, 400), ("b", 200, 600)], "aa??bb"),
        ([("a", 0, 300), ("b", 0, 300)], "???..."),
        ([("a", 0, 400), (None, 100, 200), (None, 500, 600)], "a?aa.?"),
    ],
    ids=str,
)
def test_a_tiles_class(regions, expected):
    assert drawn(*regions) == expected


def test_classes_that_will_be_merged_do_not_conflict():
    regions = ("a", 0, 160), ("b", 160, 500), ("c", 300, 600)
    assert drawn(*regions) == "a?b??c"
    assert drawn(*regions, a="B") == "aab??c"


def test_two_million_tiles_and_a_hundred_thousand_points_take_seconds():
    angles = np.linspace(0, 2 * np.pi, 100_000, endpoint=False)
    radii = 40_000 + 5000 * np.sin(300 * angles)
    star = polygon(50_000 + np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None])
    spots = [("b", box(x, y, x + 700, y + 700)) for x in SPOTS for y in SPOTS]
    started = time.process_time()
    found = tile_classes(outlines_of(("a", star), *spots), grid(98_980, 98_980, (70, 70)))
    assert time.process_time() - started < 10
    assert (found == 1).sum() == 100 * len(spots)
    assert (found >= 0).sum() * 70**2 == pytest.approx(star.area, rel=0.03)


SPOTS = range(28_000, 70_000, 1400)


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("QuPath", (900, 700)),
        ("ASAP", (300, 400)),
        ("ImageScope", (300, 400)),
        ("HALO", (812, 656)),
    ],
)
def test_each_program_has_its_own_origin(program, expected):
    outlines = Outlines("s", program, [Region("1", "a", box(900, 700, 950, 750))])
    assert outlines.on(grid(9, 9, left=600, top=300).slide).regions[0].shape.bounds[:2] == expected


TISSUE = np.zeros((20, 20), bool)
TISSUE[10:16, 10:16] = True
ON_TISSUE, ON_GLASS = box(1100, 1100, 1500, 1500), box(100, 1100, 400, 1400)


def scaled(factor):
    return "a", affinity.scale(ON_TISSUE, factor, factor, origin=(0, 0))


@pytest.mark.parametrize(
    "regions",
    [
        [],
        [("a", box(600, 600, 2200, 2200))],
        [("a", ON_TISSUE), ("a", box(10, 10, 20, 20))],
        [("Background", ON_GLASS), ("08_EMPTY", ON_GLASS), (None, ON_GLASS), ("gone", ON_GLASS)],
    ],
    ids=["none", "loose", "a stray click", "not tissue"],
)
def test_outlines_that_may_be_right_are_accepted(regions):
    require_on_tissue(outlines_of(*regions, gone=None), grid(2000, 2000), TISSUE)


@pytest.mark.parametrize(
    ("regions", "words"),
    [
        ([scaled(4)], ["1 region lies outside s.svs, which is 2,000 x 2,000", "at 0.25 times"]),
        ([scaled(1 / 16)], ["off the tissue of s.svs", "at 16 times"]),
        ([("a", affinity.translate(ON_TISSUE, 3000, 500))], ["moved by", "x=3000, y=500"]),
        ([("a", ON_GLASS)], ["drawn on this slide", "--pictures"]),
        (
            [("a", ON_TISSUE), ("b", ON_GLASS)],
            ["1 of 2 regions", "object 2 (b, around x=250, y=1250)", "delete or move"],
        ),
    ],
)
def test_outlines_that_miss_the_tissue_are_refused_with_the_likely_cause(regions, words):
    with pytest.raises(InputError) as refusal:
        require_on_tissue(outlines_of(*regions), grid(2000, 2000, left=3000, top=500), TISSUE)
    assert [word for word in words if word not in str(refusal.value)] == []
