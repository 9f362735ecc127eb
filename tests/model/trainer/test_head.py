import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import RidgeClassifier

from histoline.evaluation.scores import score
from histoline.trainer.heads.ridge import fit_ridge
from modelling import feature_sample as sample
from modelling import problem_of


def fit_head(train, validation, class_count):
    fitted = fit_ridge(problem_of(train, validation, class_count))
    return fitted.head, fitted


def probabilities(head, data):
    return softmax(head.logits(data.array()).numpy().astype(float), axis=1)


@pytest.mark.parametrize("width", [20, 400], ids=["more images", "more features"])
def test_the_fit_is_scikit_learns_weighted_ridge(width):
    head, search = fit_head(sample(0, [90, 40, 20], width), sample(1, [30] * 3, width), 3)
    train, test = sample(0, [90, 40, 20], width), sample(2, [9] * 3, width)
    weights = 1 / (3 * np.bincount(train.labels)[train.labels])
    deviation = np.sqrt(weights @ (train.array() - weights @ train.array()) ** 2)
    scale = (deviation + 0.01 * np.mean(deviation)) * np.sqrt(width)
    ridge = RidgeClassifier(search.chosen.settings["penalty"]).fit(
        train.array() / scale, train.labels, weights
    )
    # scikit-learn's targets are -1 and 1, not 0 and 1.
    logits = ridge.decision_function(test.array() / scale) / 2 / search.chosen.temperature
    np.testing.assert_allclose(probabilities(head, test), softmax(logits, axis=1), atol=2e-3)


def test_a_rare_class_is_found_as_often_as_a_common_one():
    head, _ = fit_head(sample(0, [3000, 150]), sample(1, [1000, 50]), 2)
    test = sample(2, [2000, 2000])
    per_class = score(test.labels, probabilities(head, test), ["a", "b"], None).per_class
    assert per_class["b"].recall == pytest.approx(per_class["a"].recall, abs=0.07)


def test_probabilities_are_calibrated_on_new_images():
    head, _ = fit_head(sample(0, [100] * 3, 200), sample(1, [300] * 3, 200), 3)
    test = sample(2, [2000] * 3, 200)
    scores = score(test.labels, probabilities(head, test), list("abc"), None)
    assert 0.5 < scores.accuracy < 0.9
    assert scores.calibration_error < 0.04


def test_a_small_flawless_validation_split_does_not_give_certainty():
    head, _ = fit_head(sample(0, [50, 50], distance=30), sample(1, [4, 4], distance=30), 2)
    confidence = probabilities(head, sample(2, [50, 50], distance=30)).max(axis=1)
    assert confidence.mean() == pytest.approx(0.9, abs=0.02)
