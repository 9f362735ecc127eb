"""Confidence intervals and figures that count patients, not images.

One patient's images are far from independent, so resampling images would overstate the certainty.
Patients are resampled with Dirichlet weights, beside one imagined patient of usual size: all wrong
for the lower bound, and all right for the upper. Without that patient, five flawless ones would
give 100% to 100%. With one image for each patient, this is the Clopper-Pearson interval.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel
from scipy.sparse import csr_array

from histoline.common.wording import counted, span
from histoline.datasets.inventory import ImageRecord
from histoline.evaluation.scores import Scores
from histoline.model.decision import OperatingPoint, decide

RESAMPLES = 2000
# Past this, patients share weights, at random. That keeps the variance, and bounds the work.
MOST_WEIGHTS = 4000
FEWEST_TEST_PATIENTS, FEWEST_TEST_IMAGES = 10, 30
WIDEST_USEFUL_INTERVAL = 0.3

type Interval = tuple[float, float]
type Tally = csr_array | np.ndarray  # A row for each patient, and a column for each class.


class ClassIntervals(BaseModel):
    """For one class against the rest. None where the figure is undefined."""

    precision: Interval | None = None
    recall: Interval | None = None
    specificity: Interval | None = None
    auc: Interval | None = None


class Intervals(ClassIntervals):
    """95% intervals. An image with no known patient counts as a patient of its own.

    The inherited ones are the positive class's, or else those of the means over the classes.
    """

    patients: int
    accuracy: Interval
    balanced_accuracy: Interval
    per_class: dict[str, ClassIntervals] = {}


class SliceMetrics(Scores):
    intervals: Intervals


class PatientScores(BaseModel):
    count: int
    # The mean of each patient's share of correct images, as BreakHis's authors define it.
    accuracy: float
    # One call for each patient, from their mean probabilities. None if one has several labels.
    vote_accuracy: float | None


def intervals(images: Sequence[ImageRecord], correct: Mapping[str, bool]) -> Intervals:
    """Of accuracy and balanced accuracy alone."""
    rows = patient_numbers(images)
    columns = np.unique([image.label for image in images], return_inverse=True)[1]
    totals = csr_array((np.ones(len(images)), (rows, columns)))
    hits = csr_array(([float(correct[image.path]) for image in images], (rows, columns)))
    imagined = totals.sum(axis=0) / (totals > 0).sum(axis=0) * (totals > 0).mean()
    extra, (right, seen) = resampled(hits, totals)
    unseen = extra * imagined
    accuracy, balanced = bounds(
        _accuracies(right, seen + unseen), _accuracies(right + unseen, seen + unseen)
    )
    return Intervals(patients=totals.shape[0], accuracy=accuracy, balanced_accuracy=balanced)


def patient_numbers(images: Sequence[ImageRecord]) -> np.ndarray:
    patients = [image.group_key or f"/{image.path}" for image in images]
    return np.unique(patients, return_inverse=True)[1]


def resampled(*tallies: Tally) -> tuple[np.ndarray, list[np.ndarray]]:
    """The imagined patient's weight, and each tally's weighted sums. A row for each draw."""
    random, count = np.random.default_rng(0), tallies[0].shape[0]
    weights = random.exponential(size=(RESAMPLES, min(count, MOST_WEIGHTS) + 1))
    if count > MOST_WEIGHTS:
        pools = sums_by(random.permutation(count) % MOST_WEIGHTS)
        tallies = tuple(pools @ tally for tally in tallies)
    real = np.asfortranarray(weights[:, 1:])  # As sparse products read them.
    return weights[:, :1], [real @ tally for tally in tallies]


def sums_by(numbers: np.ndarray) -> csr_array:
    """The matrix that adds up the rows which have the same number."""
    return csr_array((np.ones(len(numbers), np.float32), (numbers, np.arange(len(numbers)))))


def bounds(lows: np.ndarray, highs: np.ndarray) -> list[Interval]:
    """For each column, from its draws with the imagined patient all wrong, and all right."""
    ends = np.percentile(lows, 2.5, axis=0), np.percentile(highs, 97.5, axis=0)
    return [(low, high) for low, high in np.clip(ends, 0, 1).T.tolist()]


def _accuracies(hits: np.ndarray, totals: np.ndarray) -> np.ndarray:
    return np.column_stack([hits.sum(axis=1) / totals.sum(axis=1), (hits / totals).mean(axis=1)])


def too_small_note(images: int, spread: Intervals, unit: str = "image") -> str | None:
    """Says why a test set is too small, if it is."""
    low, high = spread.balanced_accuracy
    if spread.patients < min(FEWEST_TEST_PATIENTS, images):
        reason = f"it holds only {spread.patients} of the patients or slides"
    elif images < FEWEST_TEST_IMAGES:
        reason = f"it has {counted(images, unit)}"
    elif high - low > WIDEST_USEFUL_INTERVAL:
        reason = f"balanced accuracy could be anywhere from {span((low, high))}"
    else:
        return None
    return f"The test set is too small to conclude how the model does on new patients: {reason}."


def patient_scores(
    images: Sequence[ImageRecord],
    probabilities: Mapping[str, list[float]],
    classes: list[str],
    point: OperatingPoint | None = None,
) -> PatientScores | None:
    by_patient = defaultdict(list)
    for image in images:
        by_patient[image.group_key].append(image)
    if None in by_patient:
        return None
    shares, votes = [], []
    for own in by_patient.values():
        labels = np.array([classes.index(image.label) for image in own])
        rows = np.array([probabilities[image.path] for image in own])
        shares.append(np.mean(decide(rows, point) == labels))
        if len(set(labels)) == 1:
            votes.append(decide(rows.mean(axis=0), point) == labels[0])
    return PatientScores(
        count=len(by_patient),
        accuracy=np.mean(shares),
        vote_accuracy=np.mean(votes) if len(votes) == len(by_patient) else None,
    )
