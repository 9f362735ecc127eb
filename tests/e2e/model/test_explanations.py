"""What the demo model's maps and flags say, through the Python client."""

import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from histoline.imaging.decode import Picture, decode_picture
from histoline.imaging.limits import MAX_SIDE
from histoline.imaging.overlay import peak_of
from histoline.imaging.structure import by_superpixels
from histoline.imaging.synthetic import SIZE, Lesion
from histoline.review.cases import ReviewedRun
from histoline.review.session import Session
from histoline.review.store import Store
from histoline.review.views import LONGEST_SHOWN
from support import encode, field, noise

LESION, NORMAL = 0, 1
SPOT = Lesion(70, 150, 45)


def explain(model, image, class_index=-1, **options):
    return model.explain([Picture(image)], class_index, **options)[0]


def flags_of(model, *images):
    return [set(each.flags) for each in model.predict(map(Picture, images))]


def inked(image, colour):
    stroke = Image.new("RGB", image.size, "white")
    ImageDraw.Draw(stroke).line((0, 40, 288, 70), colour, 44)
    return ImageChops.multiply(image, stroke)


@pytest.mark.parametrize("portrait", [False, True])
@pytest.mark.parametrize(("x", "y"), [(50, 50), (238, 50), (50, 174), (238, 174)])
def test_every_view_points_at_the_lesion(demo_model, x, y, portrait):
    image = field(Lesion(x, y, 45))
    if portrait:
        image, x, y = image.transpose(Image.Transpose.TRANSPOSE), y, x
    answer = explain(demo_model, image, LESION, guided=True)
    assert answer.saliency.shape == SIZE[::-1]
    maps = [answer.shown(method) for method in ("gradcam", "guided")]
    maps += [answer.fine_heatmap, *(member.heatmap for member in answer.members)]
    assert all(Lesion(x, y, 55).holds(*peak_of(each, image.size)) for each in maps)
    assert answer.shown("structure")[y, x] > 0.5
    assert (answer.evidence, answer.peak_on) == ("focal", None)


def test_the_members_add_up_to_the_ensemble(demo_model):
    answer = explain(demo_model, field(SPOT), LESION)
    assert [m.name for m in answer.members] == [f"efficientnet_b{n}" for n in range(2)]
    assert sum(member.share for member in answer.members) == pytest.approx(1)
    maps = np.array([member.heatmap for member in answer.members])
    unclipped = ((maps > 0) & (maps < 1)).all(axis=0)
    assert unclipped.sum() > 10
    np.testing.assert_allclose(maps.sum(axis=0)[unclipped], answer.heatmap[unclipped], atol=1e-4)


def test_the_maps_depend_on_the_class(demo_model):
    lesion, normal = (explain(demo_model, field(SPOT), n, guided=True) for n in (LESION, NORMAL))
    assert (lesion.class_name, normal.class_name) == ("lesion", "normal")
    assert np.corrcoef(lesion.heatmap.ravel(), normal.heatmap.ravel())[0, 1] < 0
    assert np.corrcoef(lesion.saliency.ravel(), normal.saliency.ravel())[0, 1] < 0.1


def test_weak_evidence_looks_weak(demo_model):
    absent, present = (explain(demo_model, field(each), LESION) for each in (None, SPOT))
    assert absent.strength < present.strength / 2
    assert absent.caption().startswith(("No evidence for lesion", "Weak evidence for lesion"))
    assert absent.shown().max() < present.shown().max() / 2
    assert present.relative_strength() == pytest.approx(present.strength / present.typical_strength)
    for method in "gradcam", "structure":
        assert absent.relative_strength(method) < 0.5 < present.relative_strength(method) < 2
    assert absent.caption("classic").startswith("Strongest in a corner")
    assert absent.overlay().size == SIZE


def test_evidence_that_is_everywhere_is_shown_as_even(demo_model):
    everywhere = explain(demo_model, field(Lesion(144, 112, 200)), LESION)
    assert everywhere.concentration < explain(demo_model, field(SPOT), LESION).concentration / 2
    assert everywhere.caption().startswith("Even evidence for lesion")
    assert np.corrcoef(everywhere.shown().ravel(), everywhere.heatmap.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("class_index", [LESION, NORMAL])
def test_blank_and_tiny_images_give_no_nan(demo_model, class_index):
    for image in Image.new("RGB", (1, 1), "white"), Image.new("RGB", (500, 3)), noise():
        answer = explain(demo_model, image, class_index, guided=True)
        numbers = [answer.strength, answer.concentration, *(m.share for m in answer.members)]
        numbers += [answer.prediction.uncertainty, answer.prediction.unfamiliarity]
        views = [answer.shown(each) for each in ("gradcam", "structure", "classic", "guided")]
        maps = [answer.heatmap, answer.saliency, *(m.heatmap for m in answer.members), *views]
        assert all(np.isfinite(each).all() for each in [numbers, *maps])
        assert answer.overlay().size == image.size


@pytest.mark.parametrize("size", [(6000, 2), (2, 6000), (1, 1), (MAX_SIDE, 1)], ids=str)
def test_any_shape_within_the_limits_has_every_view(demo_model, tmp_path, size):
    session = Session(demo_model, ReviewedRun(), Store(tmp_path))
    digest = session.drop([("thin.png", encode(noise(size=size)))])[0]["digest"]
    answer = explain(demo_model, noise(size=size), guided=True)
    assert decode_picture(session.image(digest)).rgb.size == tuple(
        min(side, LONGEST_SHOWN) if side > 2 else 1 for side in size
    )
    for method in "gradcam", "structure", "classic", "guided":
        assert session.view(digest, -1, method, "rainbow")["size"] == size
        assert answer.overlay(method).size == size


def test_what_is_not_tissue_is_flagged_and_tissue_seldom_is(demo, demo_model):
    cat = Image.fromarray(skimage.data.chelsea()).resize(SIZE)
    found = flags_of(demo_model, cat, noise(size=SIZE), Image.new("RGB", SIZE, "white"))
    assert all("unfamiliar" in flags for flags in found)
    assert "background" in found[2]
    assert demo.metrics["flags"]["any"]["share"] <= 0.2


def test_each_artefact_raises_its_own_flag(demo_model):
    image = field()
    spoilt = [image.filter(ImageFilter.GaussianBlur(3)), inked(image, (15, 15, 15))]
    spoilt += [inked(image, (50, 160, 100)), inked(image, (50, 90, 210)), image.resize((600, 466))]
    found = [flags - {"unfamiliar"} for flags in flags_of(demo_model, image, *spoilt)]
    assert found == [set(), {"blur"}, {"dark"}, {"pen"}, {"pen"}, {"unusual_size"}]


def test_a_faded_or_an_overstained_image_and_red_ink_are_flagged(demo_model):
    image = field(SPOT)
    faded = image.point(lambda level: 255 - 0.55 * (255 - level))
    strong = image.point(lambda level: 255 * (level / 255) ** 1.7)
    found = flags_of(demo_model, image, faded, strong, inked(image, (205, 35, 50)))
    expected = [set(), {"faded"}, {"overstained"}, {"pen"}]
    assert [flags - {"unfamiliar"} for flags in found] == expected


@pytest.mark.parametrize("portrait", [False, True])
def test_a_peak_on_a_pen_mark_is_reported(demo_model, portrait):
    ink = Image.new("RGB", SIZE, "white")
    ImageDraw.Draw(ink).circle((SPOT.x, SPOT.y), 55, (120, 255, 200))
    image = ImageChops.multiply(field(SPOT), ink)
    image = image.transpose(Image.Transpose.TRANSPOSE) if portrait else image
    assert explain(demo_model, image, LESION).caption().endswith("The peak lies on a pen mark")


def test_uncertainty_is_the_entropy_over_its_maximum(demo_model):
    (answer,) = demo_model.predict([Picture(field(Lesion(100, 100, 20)))])
    odds = np.array(list(answer.probabilities.values()))
    assert answer.uncertainty == pytest.approx(-odds @ np.log2(odds), abs=1e-5)


def test_the_structure_view_has_its_edge_where_the_tissue_has():
    image = Image.new("RGB", (120, 120), "pink")
    ImageDraw.Draw(image).circle((60, 60), 22, "purple")
    rows, columns = np.indices((6, 6)) - 2.5
    view = by_superpixels(image, np.exp(-(rows**2 + columns**2) / 3).astype("f"))
    inside = np.asarray(image)[..., 1] == 0
    assert view[inside].mean() > 3 * view[~inside].mean()
    assert abs(view[60, 79] - view[60, 86]) > 0.2
