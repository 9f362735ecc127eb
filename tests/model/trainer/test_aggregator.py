"""Choosing the rule for a patient's answer."""

import numpy as np
import pytest

from histoline.trainer.aggregator import fit_aggregator
from histoline.trainer.data import SplitData, TrainingData
from histoline.trainer.features import LabelledFeatures
from histoline.trainer.slide_rule import SampledSlide, fit_slide_rule

# Each image's label, and its probability of tumour.
CLEAR, FULL = [(0, 0.1)] * 8, [(1, 0.9)] * 8
FOCAL, ONE_FALSE_ALARM = FULL[:2] + CLEAR[2:], [(0, 0.7), *CLEAR[1:]]


def fitted(train, validation, positive=1, *, are_known=True):
    groups, answers, splits = {}, {}, []
    for name, slides in ("train", train), ("validation", validation):
        images = {f"{name}{s}/{n}": i for s, own in enumerate(slides) for n, i in enumerate(own)}
        groups |= {path: path.partition("/")[0] for path in images if are_known}
        answers = {path: [1 - p, p] for path, (_, p) in images.items()}
        labels = np.array([label for label, _ in images.values()])
        splits.append(SplitData(list, LabelledFeatures(list, labels, [], list(images))))
    return fit_aggregator(TrainingData(2, *splits, None, groups), answers, positive, None)


def test_the_share_finds_small_tumours_and_outweighs_a_false_alarm():
    rule = fitted([CLEAR, FULL], [FOCAL[1:], FOCAL, FULL, CLEAR, CLEAR, ONE_FALSE_ALARM])
    assert (rule.name, rule.chosen_on) == ("top 25%", 6)


def test_the_mean_stands_where_nothing_speaks_against_it():
    assert fitted([CLEAR, FOCAL], [FULL, CLEAR] * 3).name == "mean"
    too_few = fitted([CLEAR, FOCAL] * 9, [FOCAL, CLEAR] * 2)
    assert (too_few.name, too_few.chosen_on) == ("mean", None)
    assert fitted([CLEAR, FULL], [FOCAL] * 6, are_known=False).name == "mean"


def test_patients_who_all_have_every_class_get_none():
    for positive in None, 1:
        assert fitted([FOCAL] * 5, [FOCAL] * 2, positive).name == "none"


def whole_slide(random, tumour_share, count=5000):
    """Probabilities of tumour, from a model that is wrong about a tenth of the tiles."""
    is_tumour = np.arange(count) < tumour_share * count
    tumour = 1 / (1 + np.exp(-random.normal(np.where(is_tumour, 2.6, -2.6), 2)))
    return np.column_stack([1 - tumour, tumour]), is_tumour


@pytest.mark.parametrize("rest_is_outlined", [True, False])
def test_a_slide_rule_from_capped_tiles_finds_small_tumours_in_whole_slides(rest_is_outlined):
    random, slides, validated = np.random.default_rng(0), [], {}
    for number, share in enumerate([0, 0.02] * 5):
        rows, is_tumour = whole_slide(random, share)
        others = np.flatnonzero(~is_tumour)[: 1000 * (rest_is_outlined or not share)]
        stands_for = {f"{number}/{n}": 1 for n in np.flatnonzero(is_tumour)}
        stands_for |= {f"{number}/{n}": (~is_tumour).sum() / 1000 for n in others}
        validated |= {f"{number}/{n}": row for n, row in enumerate(rows)}
        labels, unoutlined = {"tumour" if share else "normal"}, 4900 * (not len(others))
        slides.append(SampledSlide(stands_for=stands_for, labels=labels, unoutlined=unoutlined))
    rule = fit_slide_rule(slides, validated, ["normal", "tumour"], 1)
    shares = [0, 0.02] * 20
    calls = [rule.combine(whole_slide(random, share)[0]).argmax() for share in shares]
    assert np.mean(np.equal(calls, np.array(shares) > 0)) > 0.9
    assert not fit_slide_rule(slides[1::2], validated, ["normal", "tumour"], 1).is_meaningful
