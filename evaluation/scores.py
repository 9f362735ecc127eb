"""The figures for one slice, from its labels and probabilities. An undefined figure is None."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.stats import rankdata

from histoline.model.decision import OperatingPoint, decide

type Labels = NDArray[np.int64]
type Probabilities = NDArray[np.float64]

CALIBRATION_BINS = 10


class ClassScores(BaseModel):
    """One class against the rest."""

    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    specificity: float | None = None
    auc: float | None = None


class Scores(ClassScores):
    """The inherited figures are the positive class's, or else means over the classes present."""

    count: int
    accuracy: float
    balanced_accuracy: float
    calibration_error: float
    log_loss: float
    brier_score: float
    confusion_matrix: list[list[int]]  # Rows are true classes, columns predicted ones.
    per_class: dict[str, ClassScores]


def score(
    labels: Labels,
    probabilities: Probabilities,
    classes: list[str],
    positive: str | None,
    point: OperatingPoint | None = None,
) -> Scores:
    predicted = decide(probabilities, point)
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (labels, predicted), 1)
    per_class = {
        name: _one_against_rest(labels == index, predicted == index, probabilities[:, index])
        for index, name in enumerate(classes)
    }
    macro = _macro_average([per_class[classes[index]] for index in np.unique(labels)])
    of_truth = probabilities[np.arange(len(labels)), labels]
    bins = reliability(labels, probabilities)
    return Scores(
        **(macro if positive is None else per_class[positive]).model_dump(),
        count=len(labels),
        accuracy=np.mean(predicted == labels),
        balanced_accuracy=macro.recall,
        calibration_error=sum(n * abs(said - seen) for said, seen, n in bins) / len(labels),
        log_loss=-np.log(np.maximum(of_truth, np.finfo(float).eps)).mean(),
        brier_score=np.mean(np.square(probabilities).sum(axis=1) - 2 * of_truth + 1),
        confusion_matrix=confusion.tolist(),
        per_class=per_class,
    )


def reliability(labels: Labels, probabilities: Probabilities) -> list[tuple[float, float, int]]:
    """Mean confidence, accuracy and count in each occupied bin of confidence."""
    confidence, correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    members = (bins == index for index in np.unique(bins))
    return [(confidence[rows].mean(), correct[rows].mean(), int(rows.sum())) for rows in members]


def _one_against_rest(
    is_class: NDArray[np.bool_], is_called: NDArray[np.bool_], probability: Probabilities
) -> ClassScores:
    positives, negatives = int(is_class.sum()), int((~is_class).sum())
    hits, calls = int((is_class & is_called).sum()), int(is_called.sum())
    scores = ClassScores(
        recall=_ratio(hits, positives), specificity=_ratio(negatives - (calls - hits), negatives)
    )
    # With one side missing, precision is 0 or 1 whatever the model does.
    if positives and negatives:
        scores.precision = _ratio(hits, calls)
        scores.f1 = _ratio(2 * hits, positives + calls)
        ranked_above = rankdata(probability)[is_class].sum() - positives * (positives + 1) / 2
        scores.auc = _ratio(ranked_above, positives * negatives)
    return scores


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _macro_average(per_class: list[ClassScores]) -> ClassScores:
    """Leaving an undefined figure out would hide the class that the model never predicts."""
    means = {}
    for name in ClassScores.model_fields:
        figures = [getattr(each, name) for each in per_class]
        means[name] = None if None in figures else sum(figures) / len(figures)
    return ClassScores(**means)


def describe_point(point: OperatingPoint, tested: Scores) -> str:
    own = tested.per_class[point.positive_class]
    found, cleared = (
        "undefined" if x is None else f"{x:.1%}" for x in (own.recall, own.specificity)
    )
    return f"Operating point: {point}; in the test, {found} and {cleared}."
