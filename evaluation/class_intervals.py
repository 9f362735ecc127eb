"""Intervals for precision, recall, specificity and AUC, by `uncertainty`'s draws of patients.

The first three are shares of images. AUC is the mean share of the other side that an image outranks
(DeLong's placement values). A draw reweighs those shares and ranks nothing again, which is right to
first order, and takes one product of matrices.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from histoline.datasets.inventory import ImageRecord
from histoline.evaluation.uncertainty import (
    ClassIntervals,
    Interval,
    Intervals,
    bounds,
    intervals,
    patient_numbers,
    resampled,
    sums_by,
)
from histoline.model.decision import OperatingPoint, decide


@dataclass(frozen=True)
class _Side:
    """The images that a figure is a share of, for each class."""

    drawn: np.ndarray  # Their weight. A row for each draw.
    usual: np.ndarray  # How many a patient has, who has any.
    patients: np.ndarray
    density: float  # The share of the classes for which a patient has any.

    @classmethod
    def of(cls, counts: np.ndarray, drawn: np.ndarray) -> "_Side":
        patients = np.count_nonzero(counts, axis=0)
        return cls(drawn, counts.sum(axis=0) / patients, patients, patients.sum() / counts.size)

    def imagined(self, extra: np.ndarray) -> np.ndarray:
        """The imagined patient's share: of a class alone, and spread over all for their mean."""
        unseen = np.array([extra * self.usual, extra * self.usual * self.density])
        return unseen / (unseen + self.drawn)


def slice_intervals(
    slices: Mapping[str, Sequence[ImageRecord]],
    probabilities: Mapping[str, Sequence[float]],
    classes: list[str],
    positive: str | None,
    point: OperatingPoint | None = None,
) -> dict[str, Intervals]:
    rows = {path: np.array(row) for path, row in probabilities.items()}
    return {
        name: _all_intervals(
            images, np.array([rows[i.path] for i in images]), classes, positive, point
        )
        for name, images in slices.items()
    }


def _all_intervals(
    images: Sequence[ImageRecord],
    scores: np.ndarray,
    classes: list[str],
    positive: str | None,
    point: OperatingPoint | None,
) -> Intervals:
    number = {name: index for index, name in enumerate(classes)}
    labels, called = np.array([number[image.label] for image in images]), decide(scores, point)
    plain = intervals(images, dict(zip((i.path for i in images), labels == called, strict=True)))
    present = np.unique(labels)
    shown = present if positive is None else np.union1d(present, number[positive])
    with np.errstate(divide="ignore", invalid="ignore"):  # NaN stands for an undefined figure.
        draws = _draws(
            patient_numbers(images),
            labels[:, None] == shown,
            called[:, None] == shown,
            scores[:, shown],
        )
    by_class = {name: _intervals_of(each, unseen[0]) for name, (each, unseen) in draws.items()}
    per_class = {
        classes[index]: ClassIntervals(**{name: each[column] for name, each in by_class.items()})
        for column, index in enumerate(shown)
    }
    if positive is None:
        whole = {name: _interval_of_mean(each, unseen[1]) for name, (each, unseen) in draws.items()}
        whole["recall"] = plain.balanced_accuracy
    else:
        whole = dict(per_class[positive])
    return plain.model_copy(update={**whole, "per_class": per_class})


def _draws(
    patients: np.ndarray, is_class: np.ndarray, is_called: np.ndarray, scores: np.ndarray
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """By figure: its value among the real patients in each draw, and the imagined one's share."""
    by_patient = sums_by(patients)
    own, calls = by_patient @ csr_array(is_class), by_patient @ csr_array(is_called)
    sizes, placed = by_patient.sum(axis=1)[:, None], _placements(is_class, scores)
    extra, (of_class, of_calls, hits, everything, above, below) = resampled(
        own,
        calls,
        by_patient @ csr_array(is_class & is_called),
        csr_array(sizes),
        by_patient @ csr_array(placed * is_class),
        by_patient @ (placed * ~is_class),
    )
    positives, called = _Side.of(own.toarray(), of_class), _Side.of(calls.toarray(), of_calls)
    negatives = _Side.of(sizes - own.toarray(), everything - of_class)
    both_sides = np.where(positives.patients * negatives.patients, 1, np.nan)
    auc = (placed * is_class).sum(axis=0, dtype=float) / is_class.sum(axis=0)
    # One patient can be wrong about the most pairs on the side that has fewer.
    fewer = positives.patients <= negatives.patients
    return {
        "precision": (hits / of_calls * both_sides, called.imagined(extra)),
        "recall": (hits / of_class, positives.imagined(extra)),
        "specificity": (1 - (of_calls - hits) / negatives.drawn, negatives.imagined(extra)),
        "auc": (
            np.clip(above / of_class + below / negatives.drawn - auc, 0, 1) * both_sides,
            np.where(fewer, positives.imagined(extra), negatives.imagined(extra)),
        ),
    }


def _placements(is_class: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each image and class, the share of its pairs that are in order. A tie is half."""
    placed = np.zeros(scores.shape[::-1], np.float32)
    for row, is_own, own_scores in zip(placed, is_class.T.copy(), scores.T.copy(), strict=True):
        own, others = own_scores[is_own], own_scores[~is_own]
        if len(own) and len(others):
            row[is_own], row[~is_own] = _share_below(own, others), 1 - _share_below(others, own)
    return placed.T


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    ranked = np.sort(others)
    below = ranked.searchsorted(values, "left") + ranked.searchsorted(values, "right")
    return below / (2 * len(ranked))


def _intervals_of(drawn: np.ndarray, unseen: np.ndarray) -> list[Interval | None]:
    lows = drawn * (1 - unseen)
    return [None if np.isnan(each).any() else each for each in bounds(lows, lows + unseen)]


def _interval_of_mean(drawn: np.ndarray, unseen: np.ndarray) -> Interval | None:
    lows = (drawn * (1 - unseen)).mean(axis=1, keepdims=True)
    (interval,) = bounds(lows, lows + unseen.mean(axis=1, keepdims=True))
    return None if np.isnan(interval).any() else interval
