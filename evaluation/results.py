"""The document that holds a model's results on the test split."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from histoline.datasets.inventory import ImageRecord
from histoline.evaluation.class_intervals import slice_intervals
from histoline.evaluation.diagnoses import Answer
from histoline.evaluation.patient_figures import PatientResults, evaluate_patients
from histoline.evaluation.scores import Scores, score
from histoline.evaluation.slices import OVERALL, Slicing, images_by_slice
from histoline.evaluation.uncertainty import Intervals, PatientScores, patient_scores
from histoline.model.decision import OperatingPoint, decide
from histoline.model.export.info import ModelInfo


class Evaluation(BaseModel):
    classes: list[str]
    positive_class: str | None
    point: OperatingPoint | None = None
    unit: str = "image"  # What is counted. Where it is a slide or a patient, paths are bags' names.
    slicings: list[Slicing]
    slices: dict[str, Scores]
    probabilities: dict[str, list[float]]  # By image path.
    flags: dict[str, list[str]] = {}  # Likewise, for the images that have any.
    deciding: dict[str, str] = {}  # For each bag, the path of the tile that counted most.
    intervals: dict[str, Intervals] = {}
    patients: PatientScores | None = None
    by_patient: PatientResults | None = None
    fast: "Evaluation | None" = None  # Of the `fast` signature, where it has an early exit.
    deferred: list[str] = []  # In that one: the images that the whole ensemble answered.

    @property
    def overall(self) -> Scores:
        return self.slices[OVERALL]

    @property
    def spread(self) -> Intervals:
        return self.intervals[OVERALL]

    def called(self, probabilities: Sequence[float]) -> str:
        return self.classes[decide(probabilities, self.point)]

    def predicted(self, image: ImageRecord) -> str:
        return self.called(self.probabilities[image.path])

    def confidence(self, image: ImageRecord) -> float:
        probabilities = self.probabilities[image.path]
        return probabilities[decide(probabilities, self.point)]

    def with_flags(self, answers: Mapping[str, Answer]) -> Self:
        """And with the tile that decided each bag."""
        self.flags = {path: each.flags for path, each in answers.items() if each.flags}
        self.deciding = {name: each.deciding for name, each in answers.items() if each.deciding}
        return self

    def with_uncertainty(self, test: list[ImageRecord]) -> Self:
        slices, rows = images_by_slice(test, self.slicings), self.probabilities
        self.intervals = slice_intervals(
            slices, rows, self.classes, self.positive_class, self.point
        )
        if self.unit == "image":
            self.patients = patient_scores(test, rows, self.classes, self.point)
        return self

    def with_patients(
        self, test: list[ImageRecord], model: ModelInfo, answers: Mapping[str, Answer] | None = None
    ) -> Self:
        """`answers` are needed where they hold votes."""
        if self.unit == "image":
            rows = self.probabilities.items()
            answers = answers or {path: Answer(probabilities=row) for path, row in rows}
            self.by_patient = evaluate_patients(test, answers, model, self.positive_class)
        return self

    def beside(self, whole: "Evaluation") -> dict[str, float]:
        """For the `fast` signature's results: how they stand to the whole ensemble's."""
        same = [
            self.called(row) == whole.called(whole.probabilities[path])
            for path, row in self.probabilities.items()
        ]
        return {"deferred": len(self.deferred) / len(same), "agreement": float(np.mean(same))}


def evaluate_predictions(
    images: Sequence[ImageRecord],
    probabilities: dict[str, list[float]],
    classes: list[str],
    positive: str | None,
    slicings: list[Slicing],
    point: OperatingPoint | None = None,
) -> Evaluation:
    """What `analyse` gets from TFMA, for answers that are at hand."""

    def scores(own: Sequence[ImageRecord]) -> Scores:
        labels = np.array([classes.index(image.label) for image in own])
        rows = np.array([probabilities[image.path] for image in own])
        return score(labels, rows, classes, positive, point)

    return Evaluation(
        classes=classes,
        positive_class=positive,
        point=point,
        slicings=slicings,
        slices={name: scores(own) for name, own in images_by_slice(images, slicings).items()},
        probabilities=probabilities,
    )
