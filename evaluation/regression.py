"""Compares two models on the same images, to tell a regression from sampling noise."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel
from scipy.stats import norm, t

from histoline.common.wording import SAME_WITHIN
from histoline.datasets.inventory import ImageRecord
from histoline.evaluation.slices import OVERALL
from histoline.evaluation.uncertainty import patient_numbers
from histoline.settings.evaluation import GateSettings

# How often an equally good model may be refused: for its overall figure, and over all slices.
FALSE_ALARM_RATE = 0.01
# Noise never excuses more than this: overall, and on a slice.
OVERALL_COLLAPSE, SLICE_COLLAPSE = 0.15, 0.3
FEWEST_IMAGES_LOST = 3

type Predicted = Mapping[str, str]


class Comparison(BaseModel):
    """Balanced accuracy on one slice, over the images that neither model has seen."""

    slice: str
    count: int
    served: float
    candidate: float
    allowed_drop: float

    @property
    def is_regression(self) -> bool:
        return self.served - self.candidate > self.allowed_drop + SAME_WITHIN


@dataclass(frozen=True)
class _Paired:
    """A slice's images: which of them each model got right, and what each weighs."""

    before: np.ndarray
    after: np.ndarray
    weights: np.ndarray
    patients: np.ndarray
    class_count: int

    @classmethod
    def of(cls, images: Sequence[ImageRecord], served: Predicted, new: Predicted) -> "_Paired":
        sizes = Counter(image.label for image in images)
        return cls(
            np.array([served[image.path] == image.label for image in images], float),
            np.array([new[image.path] == image.label for image in images], float),
            np.array([1 / (sizes[image.label] * len(sizes)) for image in images]),
            patient_numbers(images),
            len(sizes),
        )

    @property
    def losses(self) -> np.ndarray:
        return self.weights * (self.before - self.after)

    def image_noise(self, rate: float) -> float:
        """McNemar's test, weighted: between equal models, each disagreement is a coin toss."""
        return float(norm.isf(rate) * np.linalg.norm(self.losses))

    def noise(self, rate: float) -> float:
        """The drop that an equal model exceeds at this rate, by images or else by patients."""
        shares = np.bincount(self.patients, self.weights)
        if len(shares) == 1:
            return np.inf
        # A paired t test on patients. Those of unequal weight count as fewer.
        count = 1 / (shares @ shares)
        residuals = np.bincount(self.patients, self.losses) - shares * self.losses.sum()
        error = np.linalg.norm(residuals) * np.sqrt(count / (count - 1))
        return max(self.image_noise(rate), float(t.isf(rate, max(1, count - 1)) * error))

    @property
    def half_lead(self) -> float:
        """Half of the served model's lead over chance, which for one class's recall is zero."""
        chance = 1 / self.class_count if self.class_count > 1 else 0
        return float(self.weights @ self.before - chance) / 2

    def luck(self, rate: float, disagreement: float) -> float:
        """Like `noise`, but a small slice has too few disagreements to be judged by its own."""
        by_image = norm.isf(rate) * np.sqrt(disagreement) * np.linalg.norm(self.weights)
        return float(max(by_image, np.sort(self.weights)[1 - FEWEST_IMAGES_LOST :].sum()))


def compare(
    by_slice: Mapping[str, Sequence[ImageRecord]],
    served: Predicted,
    candidate: Predicted,
    settings: GateSettings,
) -> list[Comparison]:
    """A slice under `min_slice_size` is listed only where its drop has the size of a collapse."""
    pairs = {name: _Paired.of(images, served, candidate) for name, images in by_slice.items()}
    if not pairs:
        return []
    disagreement = float(np.mean(pairs[OVERALL].before != pairs[OVERALL].after))
    large = {name for name, pair in pairs.items() if len(pair.weights) >= settings.min_slice_size}
    comparisons = []
    for name, pair in pairs.items():
        if name == OVERALL:
            # Few patients could excuse a much worse model, and keeping the served one costs less.
            collapse, noise = OVERALL_COLLAPSE, pair.image_noise(FALSE_ALARM_RATE)
        else:
            collapse = max(SLICE_COLLAPSE, pair.half_lead)
            noise = pair.noise(FALSE_ALARM_RATE / len(large)) if name in large else np.inf
        luck = pair.luck(FALSE_ALARM_RATE / len(pairs), disagreement)
        if name == OVERALL or name in large or pair.losses.sum() > collapse:
            comparisons.append(
                Comparison(
                    slice=name,
                    count=len(pair.weights),
                    served=pair.weights @ pair.before,
                    candidate=pair.weights @ pair.after,
                    allowed_drop=max(settings.max_drop, min(noise, max(collapse, luck))),
                )
            )
    return comparisons
