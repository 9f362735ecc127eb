"""The document that holds a model's results on the test split."""

import numpy as np
from pydantic import BaseModel

from histoline.components.data.inventory import ImageRecord
from histoline.components.evaluation.scores import Scores
from histoline.components.evaluation.slices import OVERALL, Slicing
from histoline.components.evaluation.uncertainty import Intervals, PatientScores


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

    def predicted(self, image: ImageRecord) -> str:
        probabilities = self.probabilities[image.path]
        return self.classes[probabilities.index(max(probabilities))]

    def confidence(self, image: ImageRecord) -> float:
        return max(self.probabilities[image.path])

    def fast_figures(self) -> dict[str, float] | None:
        if self.fast is None:
            return None
        own, early = (
            np.argmax([each.probabilities[path] for path in self.probabilities], axis=1)
            for each in (self, self.fast)
        )
        return {
            "deferred": len(self.fast.deferred) / len(own),
            "agreement": float(np.mean(own == early)),
        }
