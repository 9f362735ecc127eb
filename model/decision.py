"""From probabilities to a class: the likeliest, or else by an operating point's threshold."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel


class OperatingPoint(BaseModel, frozen=True):
    """The positive class is called where its probability is at least `threshold`."""

    positive_class: str
    positive_index: int
    threshold: float
    figure: Literal["sensitivity", "specificity"]
    asked: float
    validation_sensitivity: float
    validation_specificity: float

    @property
    def offsets(self) -> NDArray[np.float32]:
        """Added to the logits, these put the threshold at even odds."""
        positive = np.arange(2) == self.positive_index
        return -np.log(np.where(positive, self.threshold, 1 - self.threshold), dtype=np.float32)

    def __str__(self) -> str:
        return (
            f"{self.positive_class} is called from a probability of {self.threshold:.1%}, set for "
            f"a {self.figure} of {self.asked:.1%}. In validation that gave sensitivity "
            f"{self.validation_sensitivity:.1%} and specificity {self.validation_specificity:.1%}"
        )


def decide(probabilities: ArrayLike, point: OperatingPoint | None) -> NDArray[np.int64]:
    """The class of one row, or of each. `forward.decided` is the same rule in the graph."""
    rows = np.asarray(probabilities)
    if point is None:
        return rows.argmax(axis=-1)
    is_positive = rows[..., point.positive_index] >= point.threshold
    return np.where(is_positive, point.positive_index, 1 - point.positive_index)
