import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from histoline.evaluation.scores import score


def guesses(class_count, seed=0):
    random = np.random.default_rng(seed)
    labels = random.choice(class_count, 300, p=random.dirichlet([3] * class_count))
    # Few distinct values, so that the AUC meets ties.
    odds = random.choice([1.13, 2.71, 4.37], (300, class_count)) + 2.9 * np.eye(class_count)[labels]
    return labels, odds / odds.sum(axis=1, keepdims=True)


def test_many_classes_match_scikit_learn():
    labels, probabilities = guesses(4)
    predicted = probabilities.argmax(axis=1)
    scores = score(labels, probabilities, list("abcd"), None)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(labels, predicted)
    tables = metrics.multilabel_confusion_matrix(labels, predicted)
    expected = {
        "accuracy": metrics.accuracy_score(labels, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
        "precision": precision.mean(),
        "recall": recall.mean(),
        "f1": f1.mean(),
        "specificity": np.mean(tables[:, 0, 0] / tables[:, 0].sum(axis=1)),
        "auc": metrics.roc_auc_score(labels, probabilities, multi_class="ovr"),
        "log_loss": metrics.log_loss(labels, probabilities),
        "brier_score": sum(
            metrics.brier_score_loss(labels == c, probabilities[:, c]) for c in range(4)
        ),
    }
    assert scores.model_dump(include=set(expected)) == pytest.approx(expected)
    assert scores.confusion_matrix == metrics.confusion_matrix(labels, predicted).tolist()
    assert [each.precision for each in scores.per_class.values()] == pytest.approx(precision)


@pytest.mark.parametrize("positive", [0, 1])
def test_binary_figures_are_about_the_positive_class(positive):
    labels, probabilities = guesses(2)
    predicted = probabilities.argmax(axis=1)
    scores = score(labels, probabilities, ["a", "b"], "ab"[positive])
    expected = metrics.precision_recall_fscore_support(
        labels, predicted, pos_label=positive, average="binary"
    )
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx(expected[:3])
    specificity = metrics.recall_score(labels, predicted, pos_label=1 - positive)
    assert scores.specificity == pytest.approx(specificity)


def test_calibration_error_matches_scikit_learns_curve():
    labels, probabilities = guesses(3)
    confidence = probabilities.max(axis=1)
    seen, said = calibration_curve(probabilities.argmax(axis=1) == labels, confidence, n_bins=10)
    counts = np.histogram(confidence, 10, (0, 1))[0]
    expected = np.average(abs(seen - said), weights=counts[counts > 0])
    assert score(labels, probabilities, list("abc"), None).calibration_error == pytest.approx(
        expected
    )


def test_a_slice_without_positives_has_only_a_specificity():
    scores = score(np.array([0, 0]), np.array([[0.9, 0.1], [0.2, 0.8]]), ["a", "b"], "b")
    assert (scores.precision, scores.recall, scores.f1, scores.auc) == (None,) * 4
    assert scores.specificity == scores.balanced_accuracy == 0.5


def test_a_class_that_is_never_predicted_has_no_precision():
    scores = score(np.array([0, 1]), np.array([[0.9, 0.1], [0.6, 0.4]]), ["a", "b"], None)
    assert scores.per_class["b"].precision is scores.precision is None
    assert scores.per_class["b"].f1 == 0
