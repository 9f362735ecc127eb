"""The document that holds a model's results on the test split."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from histoline.datasets.inventory import ImageRecord
from histoline.evaluation.class_intervals import slice_intervals
from histoline.evaluation.scores import Scores, score
from histoline.evaluation.slices import OVERALL, Slicing, images_by_slice
from histoline.evaluation.uncertainty import Intervals, PatientScores, patient_scores


class Evaluation(BaseModel):
    classes: list[str]
    positive_class: str | None
    slicings: list[Slicing]
    slices: dict[str, Scores]
    probabilities: dict[str, list[float]]  # By image path.
    flags: dict[str, list[str]] = {}  # Likewise, for the images that have any.
    intervals: dict[str, Intervals] = {}
    patients: PatientScores | None = None
    fast: "Evaluation | None" = None  # Of the `fast` signature, where it has an early exit.
    deferred: list[str] = []  # In that one: the images that the whole ensemble answered.

    @property
    def overall(self) -> Scores:
        return self.slices[OVERALL]

    @property
    def spread(self) -> Intervals:
        return self.intervals[OVERALL]

    def predicted(self, image: ImageRecord) -> str:
        probabilities = self.probabilities[image.path]
        return self.classes[probabilities.index(max(probabilities))]

    def confidence(self, image: ImageRecord) -> float:
        return max(self.probabilities[image.path])

    def with_uncertainty(self, test: list[ImageRecord]) -> Self:
        slices, rows = images_by_slice(test, self.slicings), self.probabilities
        self.intervals = slice_intervals(slices, rows, self.classes, self.positive_class)
        self.patients = patient_scores(test, rows, self.classes)
        return self

    def beside(self, whole: "Evaluation") -> dict[str, float]:
        """For the `fast` signature's results: how they stand to the whole ensemble's."""
        same = [
            np.argmax(row) == np.argmax(whole.probabilities[path])
            for path, row in self.probabilities.items()
        ]
        return {"deferred": len(self.deferred) / len(same), "agreement": float(np.mean(same))}


def evaluate_predictions(
    images: Sequence[ImageRecord],
    probabilities: dict[str, list[float]],
    classes: list[str],
    positive: str | None,
    slicings: list[Slicing],
) -> Evaluation:
    """What `analyse` gets from TFMA, for answers that are at hand."""

    def scores(own: Sequence[ImageRecord]) -> Scores:
        labels = np.array([classes.index(image.label) for image in own])
        return score(labels, np.array([probabilities[i.path] for i in own]), classes, positive)

    return Evaluation(
        classes=classes,
        positive_class=positive,
        slicings=slicings,
        slices={name: scores(own) for name, own in images_by_slice(images, slicings).items()},
        probabilities=probabilities,
    )
