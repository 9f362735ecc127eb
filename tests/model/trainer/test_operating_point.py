import numpy as np
import pytest
import tensorflow as tf

from histoline.common.errors import InputError
from histoline.model.decision import decide
from histoline.model.forward import decided
from histoline.settings.evaluation import DecisionSettings
from histoline.trainer.operating_point import fit_point

CLASSES = ["a", "b"]


def answers(seed, count):
    labels = np.arange(2 * count) % 2
    odds = np.exp(np.random.default_rng(seed).normal(2 * labels - 1))
    return np.stack([1 / (1 + odds), odds / (1 + odds)], axis=1).astype("f"), labels


@pytest.mark.parametrize("positive", CLASSES)
@pytest.mark.parametrize("figure", ["sensitivity", "specificity"])
def test_the_figure_holds_on_new_images_and_wastes_little(figure, positive):
    asked, (rows, labels) = DecisionSettings(**{figure: 0.95}), answers(1000, 5000)
    guarded = CLASSES.index(positive) ^ (figure == "specificity")
    points = [fit_point(asked, CLASSES, positive, *answers(seed, 79)) for seed in range(200)]
    found = [np.mean(decide(rows, each)[labels == guarded] == guarded) for each in points]
    assert 0.947 < np.mean(found) < 0.965
    assert {getattr(each, f"validation_{figure}") for each in points} == {76 / 79}


@pytest.mark.parametrize("positive", CLASSES)
def test_the_graph_calls_the_same_classes_and_measures_confidence_from_the_threshold(positive):
    rows, labels = answers(0, 200)
    point = fit_point(DecisionSettings(sensitivity=0.98), CLASSES, positive, rows, labels)
    called = decide(rows, point)
    assert (called != rows.argmax(axis=1)).sum() > 20
    assert decided(tf.math.log(rows), point).numpy().tolist() == called.tolist()
    assert (np.log(rows) + point.offsets).argmax(axis=1).tolist() == called.tolist()


@pytest.mark.parametrize("figure", ["sensitivity", "specificity"])
def test_answers_that_are_all_tied_or_certain_still_meet_it(figure):
    labels = np.arange(40) % 2
    for rows in np.full((40, 2), 0.5, "f"), np.eye(2, dtype="f")[labels]:
        point = fit_point(DecisionSettings(**{figure: 0.9}), CLASSES, "b", rows, labels)
        assert getattr(point, f"validation_{figure}") == 1
        assert np.isfinite(point.offsets).all()


def test_too_few_validation_images_are_refused():
    asked = DecisionSettings(sensitivity=0.95)
    assert fit_point(asked, CLASSES, "b", *answers(0, 19)).validation_sensitivity == 1
    with pytest.raises(InputError, match="needs 19 validation images of b, not 18"):
        fit_point(asked, CLASSES, "b", *answers(0, 18))
