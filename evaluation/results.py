"""The document that holds a model's results on the test split."""

import numpy as np
from pydantic import BaseModel

from histoline.datasets.inventory import ImageRecord
from histoline.evaluation.scores import Scores
from histoline.evaluation.slices import OVERALL, Slicing
from histoline.evaluation.uncertainty import Intervals, PatientScores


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

    def beside(self, whole: "Evaluation") -> dict[str, float]:
        """For the `fast` signature's results: how they stand to the whole ensemble's."""
        same = [
            np.argmax(row) == np.argmax(whole.probabilities[path])
            for path, row in self.probabilities.items()
        ]
        return {"deferred": len(self.deferred) / len(same), "agreement": float(np.mean(same))}
