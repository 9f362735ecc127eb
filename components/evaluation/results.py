"""The document that holds a model's results on the test split."""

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

    @property
    def overall(self) -> Scores:
        return self.slices[OVERALL]

    def predicted(self, image: ImageRecord) -> str:
        probabilities = self.probabilities[image.path]
        return self.classes[probabilities.index(max(probabilities))]

    def confidence(self, image: ImageRecord) -> float:
        return max(self.probabilities[image.path])
