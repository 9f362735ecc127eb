"""The answers for one slide's or patient's images, gathered for one diagnosis."""

from array import array
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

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

    def __init__(self) -> None:
        self._probabilities, self._count = array("f"), 0

    def __len__(self) -> int:
        return self._count

    def add(self, prediction: Prediction) -> None:
        self._probabilities.extend(prediction.probabilities.values())
        self._count += 1

    def by_rule(self, model: ModelInfo) -> Diagnosis | None:
        if not (self._count and model.aggregator.is_meaningful):
            return None
        rows = np.reshape(self._probabilities, (self._count, -1))
        combined, counted = model.aggregator.combine(rows), model.aggregator.counted(rows)
        return Diagnosis(
            model.classes[decide(combined, model.operating_point)],
            dict(zip(model.classes, combined.tolist(), strict=True)),
            np.bincount(counted, minlength=self._count) / len(counted),
        )
