"""Merged outlines and their sizes, against a plain union of the tiles' squares."""

import itertools
import math

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from histoline.datasets.outlines.reading import read_outlines
from histoline.serving.slides.findings import Findings
from histoline.serving.slides.geojson import feature_file, region_feature
from histoline.serving.slides.record import Grid
from histoline.serving.slides.regions import RegionTally, outlines

CLASSES = ["normal", "tumour"]


def findings_of(found, classes=CLASSES, step=(100, 100), short=(0, 0), microns=(10, 10)):
    """The slide ends `short` pixels before its last tiles would."""
    width, height = np.multiply(np.shape(found)[::-1], step) - short
    findings = Findings.blank(Grid(width=width, height=height, step=step), microns, classes)
    findings.found[:], findings.confidence[:] = found, 0.9
    findings.counted[:] = findings.found >= 0
    return findings


def drawn(*rows, **options):
    return findings_of([[".nTx".index(letter) - 1 for letter in row] for row in rows], **options)


def regions_of(findings, label, has_attention=False):
    found = outlines(findings, has_attention=has_attention)
    return [each.region for each in found if each.region.label == label]


def tally_of(findings, positive, has_attention=False):
    tally = RegionTally(findings.classes, positive)
    for outline in outlines(findings, has_attention=has_attention):
        tally.add(outline.region)
    return tally


def squares(findings, index):
    boxes = (findings.box(column, row) for row, column in np.argwhere(findings.found == index))
    return shapely.union_all([shapely.box(x, y, x + w, y + h) for x, y, w, h in boxes])


def check_outlines(found):
    findings = findings_of(found, step=(30, 20), short=(7, 19), microns=(2, 3))
    merged = list(outlines(findings, has_attention=False))
    for index, label in enumerate(CLASSES):
        shapes = [each.shape for each in merged if each.region.label == label]
        assert shapely.union_all(shapes).equals(squares(findings, index))
        assert all(a.disjoint(b) for a, b in itertools.combinations(shapes, 2))
    for each in merged:
        points = shapely.get_coordinates(each.shape) * (0.002, 0.003)
        assert each.shape.is_valid
        assert each.region.area_mm2 == pytest.approx(each.shape.area * 6e-6)
        longest = np.linalg.norm(points[:, None] - points, axis=2).max()
        assert each.region.diameter_mm == pytest.approx(longest)
    assert sum(each.region.tiles for each in merged) == np.sum(found >= 0)


@given(arrays(np.int16, array_shapes(min_dims=2, max_dims=2), elements=st.integers(-1, 1)))
def test_outlines_cover_exactly_their_tiles(found):
    check_outlines(found)


@pytest.mark.parametrize("share", [0.4, 0.6, 0.8])
def test_outlines_of_noise_with_holes_and_islands(share):
    check_outlines((np.random.default_rng(0).random((24, 30)) < share).astype(np.int16))


def test_a_deposit_that_runs_aslant_is_one_region():
    (region,) = regions_of(drawn("Tnn", "nTn", "nnT"), "tumour")
    assert (region.tiles, region.area_mm2, region.box) == (3, 3, (0, 0, 300, 300))
    assert region.diameter_mm == pytest.approx(3 * math.sqrt(2))


def test_a_tile_that_is_left_out_is_in_no_region():
    findings = drawn("TTT")
    findings.counted[0, 1] = False
    assert [region.tiles for region in regions_of(findings, "tumour")] == [1, 1]


def test_regions_read_back_as_outlines(tmp_path):
    findings = drawn("TTTTT.T", "TnnnTT.", "TnTnT..", "TnnnT.n", "TTTTT.n")
    with feature_file(file := tmp_path / "s.geojson", CLASSES) as write:
        for outline in outlines(findings, has_attention=False):
            write(region_feature(outline))
    read = read_outlines(str(file))
    for index, label in enumerate(CLASSES):
        shape = shapely.union_all([each.shape for each in read.regions if each.label == label])
        assert shape.equals(squares(findings, index))


def test_the_positive_class_is_ranked_by_size_or_else_by_attention():
    findings = drawn("TnTTnnnn")
    findings.shares[0] = [0.5, 0, 0.1, 0.3, 0.1, 0, 0, 0]
    tally = tally_of(findings, "tumour")
    assert [region.tiles for region in tally.ranked] == [2, 1]
    assert (tally.areas, tally.largest["normal"].tiles) == ({"normal": 5, "tumour": 3}, 4)
    attended = tally_of(findings, "tumour", has_attention=True).ranked
    assert [(region.tiles, region.peak[0]) for region in attended] == [(1, 0), (2, 300)]


@pytest.mark.parametrize(
    ("classes", "order"),
    [
        (["Non-tumour", "01_TUMOR", "stroma"], ["01_TUMOR", "stroma"]),
        (["normal", "abnormal", "TUM"], ["TUM", "abnormal"]),
    ],
)
def test_with_no_positive_class_the_names_decide(classes, order):
    ranked = tally_of(drawn("nnnnTxx", classes=classes), None).ranked
    assert [region.label for region in ranked] == order
