"""The answers for one slide's or patient's images, gathered for one diagnosis."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from histoline.model.answers import Prediction
from histoline.model.decision import decide
from histoline.model.export.info import ModelInfo


@dataclass(frozen=True)
class Diagnosis:
    label: str
    probabilities: dict[str, float]
    # Each image's share in the answer, in the order in which they were added. They add up to 1.
    shares: NDArray[np.floating] = field(compare=False, repr=False)


class Bag:
    """Keeps a few numbers for each image."""

    def __init__(self, predictions: Iterable[Prediction] = ()) -> None:
        self._probabilities, self._votes, self._count = array("d"), array("f"), 0
        for prediction in predictions:
            self.add(prediction)

    def __len__(self) -> int:
        return self._count

    def add(self, prediction: Prediction) -> None:
        self.add_outputs([*prediction.probabilities.values()], prediction.vote)

    def add_outputs(self, probabilities: Sequence[float], vote: ArrayLike | None = None) -> None:
        self._probabilities.extend(probabilities)
        if vote is not None:
            self._votes.extend(np.ravel(vote))
        self._count += 1

    def calls(self, model: ModelInfo) -> list[int]:
        """How many of the images were called each class."""
        called = decide(self._rows(model), model.operating_point)
        return np.bincount(called, minlength=len(model.classes)).tolist()

    def diagnosis(self, model: ModelInfo) -> Diagnosis | None:
        """None for an empty bag, or where the model gives no slide or patient a class."""
        rule, point = model.aggregator, model.bag_point
        if not (self._count and rule.is_meaningful):
            return None
        if rule.by_attention:
            combined, by_class = rule.weigh(np.reshape(self._votes, (self._count, 2, -1)))
            shares = by_class[:, decide(combined, point)]
        else:
            counted = rule.counted(rows := self._rows(model))
            combined = rule.averaged(rows[counted])
            shares = np.bincount(counted, minlength=self._count) / len(counted)
        probabilities = dict(zip(model.classes, combined.tolist(), strict=True))
        return Diagnosis(model.classes[decide(combined, point)], probabilities, shares)

    def _rows(self, model: ModelInfo) -> NDArray[np.float64]:
        return np.reshape(self._probabilities, (-1, len(model.classes)))
