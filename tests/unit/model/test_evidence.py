"""How an answer's maps are drawn and described, from outputs that are made by hand."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from histoline.cli.files.overlays import Overlays
from histoline.imaging.overlay import captioned, overlay
from histoline.model.answers import Explanation
from histoline.model.explanations.evidence import TYPICAL_LEVEL
from support import noise

METHODS = "gradcam", "structure", "classic", "guided"
SIZE = 160, 128
# Strong everywhere but on a strip of glass at the left.
EVEN = np.tile(np.float32([0, 1, 1, 1, 0.9, 1, 0.8, 1, 1, 1]), (8, 1))
SPOT = np.zeros((8, 10), "f")
SPOT[2:5, 6:9], SPOT[3, 7] = 0.6, 1
NEWER = "typical_strength", "typical_classic_strength", "fine_strength", "classic_strength"


def answer(heatmap=SPOT, strength=4.0, without=(), **outputs):
    row = {
        "class_names": np.array([b"tumour", b"stroma"]),
        "label": b"tumour",
        "class_index": 0,
        "probabilities": np.float32([0.9, 0.1]),
        "flags": b"blur",
        "uncertainty": 0.5,
        "unfamiliarity": 0.5,
        "heatmap_concentration": 0.5,
        "peak_on": b"",
        "evidence": b"none" if strength <= 2 else b"even" if heatmap is EVEN else b"focal",
        "heatmap": heatmap,
        "fine_heatmap": np.kron(heatmap, np.ones((2, 2), "f")),
        "classic_heatmap": heatmap,
        "saliency": np.kron(heatmap, np.ones((16, 16), "f")),
        "heatmap_strength": strength,
        "fine_strength": strength,
        "classic_strength": 10 * strength,
        "typical_strength": 4.0,
        "typical_classic_strength": 40.0,
        "member_names": np.array([b"one", b"other"]),
        "member_heatmaps": np.array([heatmap / 4, 3 * heatmap / 4]),
        "member_evidence": strength * np.array([heatmap / 4, 3 * heatmap / 4]),
        "member_shares": np.float32([0.25, 0.75]),
    } | outputs
    row = {name: row[name] for name in row if name not in without}
    return Explanation.of(row, 1, Image.new("RGB", SIZE, "white"), -1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("strength", [1, 4, 12])
@pytest.mark.parametrize("without", [(), NEWER], ids=["today's model", "an earlier model"])
def test_glass_keeps_the_colour_of_no_evidence(method, strength, without):
    even = answer(EVEN, strength, without)
    painted, blank = even.overlay(method), overlay(even.image, np.zeros((1, 1), "f"))
    assert painted.size == SIZE
    assert even.shown(method)[:, 0].max() < 0.5 * even.shown(method)[:, -1].min()
    assert painted.getpixel((150, 60)) != blank.getpixel((150, 60))
    if method != "structure":  # Its superpixels reach past the glass.
        assert {painted.getpixel((2, y)) for y in range(SIZE[1])} == {blank.getpixel((2, 0))}


@pytest.mark.parametrize("method", METHODS)
def test_weak_evidence_looks_weak_and_strong_evidence_is_not_cut_off(method):
    weak, typical, strong, stronger = (answer(EVEN, each).shown(method) for each in (1, 4, 8, 12))
    assert 0 < weak.max() < 0.25
    assert typical.max() == pytest.approx(TYPICAL_LEVEL, abs=0.02)
    assert typical.max() < strong.max() < stronger.max() < 1


@pytest.mark.parametrize("method", METHODS)
def test_an_earlier_models_weak_map_looks_weak_and_claims_no_strength(method):
    weak, strong = (answer(SPOT, each, NEWER) for each in (1, 4))
    assert 0 < weak.shown(method).max() < strong.shown(method).max() / 2
    assert weak.relative_strength(method) is None
    assert weak.caption(method) == "Weak evidence for tumour, on a scale of its own"


def test_each_method_has_its_own_caption_and_strength():
    mixed = answer(classic_heatmap=EVEN, classic_strength=60.0, fine_strength=1.0, peak_on=b"pen")
    assert mixed.caption() == (
        "Focal evidence for tumour, at 100% of the typical strength. The peak lies on a pen mark"
    )
    assert mixed.caption("classic").startswith("Even evidence for tumour, at 150% of the typical")
    assert mixed.caption("structure").startswith("Weak evidence for tumour")
    assert [mixed.relative_strength(each) for each in ("gradcam", "classic")] == [1, 1.5]
    elsewhere = answer(classic_heatmap=SPOT[:, ::-1], peak_on=b"pen")
    assert "pen" not in elsewhere.caption("classic")
    assert answer(0 * SPOT, 0.0).caption() == "No evidence for tumour"


@pytest.mark.parametrize("without", [(), ("member_evidence",)])
def test_a_member_is_drawn_on_the_ensembles_scale(without):
    whole = answer(without=without)
    np.testing.assert_allclose(whole.shown_member(whole.members[0]), answer(SPOT, 1).shown(), 1e-5)


def test_a_member_that_is_outvoted_still_shows_its_evidence():
    tied = answer(0 * SPOT, 0.0, member_evidence=np.array([4 * SPOT, -4 * SPOT]))
    in_favour, against = map(tied.shown_member, tied.members)
    assert (in_favour.max(), against.max()) == (pytest.approx(TYPICAL_LEVEL), 0)


def test_a_written_overlay_has_its_caption_as_text_and_not_as_pixels(tmp_path):
    even, file = answer(EVEN), Path(tmp_path / "tile.png")
    overlays = Overlays(tmp_path / "maps", "classic", "viridis", None)
    output = overlays.claim([file])[file]
    assert overlays.save(file, even, output) == even.caption("classic")
    written = Image.open(output.path)
    assert written.info["Description"] == f"{even.caption('classic')}. Out of focus"
    np.testing.assert_array_equal(written, overlay(even.image, even.shown("classic"), "viridis"))


@pytest.mark.parametrize("size", [(1, 1), (68, 32), (1028, 512)], ids=str)
def test_a_caption_hides_no_pixel(size):
    image = noise(size=size)
    sheet = captioned(image, [answer().caption(), "Out of focus"])
    assert sheet.height > image.height
    np.testing.assert_array_equal(sheet.crop((0, 0, *size)), image)


def test_only_the_classic_map_blames_the_padding_and_only_for_a_corner():
    corner = np.zeros((8, 10), "f")
    corner[-1, -1] = 1
    assert answer(corner).caption("classic").startswith("Strongest in a corner")
    assert answer(corner).caption().startswith("Focal evidence")
    assert answer(np.ones((8, 10), "f")).caption("classic").startswith("Even evidence")
