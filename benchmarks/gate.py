"""How often the gate refuses a simulated model: one as good as the served one, and worse ones.

An image is called right when its ease, which both models share, outweighs each model's own luck.
Ease and luck each have a part for the patient and a part for the image.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import norm

from histoline.datasets.inventory import ImageRecord
from histoline.evaluation.regression import compare
from histoline.evaluation.slices import images_by_slice
from histoline.settings.evaluation import GateSettings

DRAWS, ACCURACY = 1000, 0.85
# Shares of the variance: ease by patient and by image, then luck by patient and by image.
VARIANCES = 0.3, 0.4, 0.1, 0.2
UNREAD: dict[str, Any] = {"location": "", "width": 0, "height": 0, "digest": "", "identity": None}
UNREAD |= {"file_digest": "", "is_plain": True, "appearance": {}}


@dataclass(frozen=True)
class Shape:
    patients: int
    images_each: int
    classes: int
    subtypes: int = 0
    magnifications: int = 0

    def images(self) -> list[ImageRecord]:
        return [
            ImageRecord(
                **UNREAD,
                path=f"{patient}/{number}",
                group=f"p{patient}",
                label=str(patient % self.classes),
                subtype=str(patient % self.subtypes) if self.subtypes else None,
                magnification=number % self.magnifications + 1 if self.magnifications else None,
            )
            for patient in range(self.patients)
            for number in range(self.images_each)
        ]


SHAPES = (
    Shape(400, 1, 8),
    Shape(100, 5, 20),
    Shape(40, 50, 2),
    Shape(16, 96, 2, subtypes=8, magnifications=4),
    Shape(6, 12, 2, magnifications=4),
    Shape(4, 200, 2),
)


def refused(shape: Shape, accuracy: float, first_class: float | None = None) -> float:
    """The new model has this accuracy, but perhaps another on its first class."""
    images, random = shape.images(), np.random.default_rng(0)
    by_slice, is_first = images_by_slice(images), np.array([i.label == "0" for i in images])

    def part(by_patient: float, by_image: float) -> np.ndarray:
        own = random.normal(0, by_patient**0.5, shape.patients).repeat(shape.images_each)
        return own + random.normal(0, by_image**0.5, len(images))

    def answers(ease: np.ndarray, share: np.ndarray | float) -> dict[str, str]:
        is_right = ease + part(*VARIANCES[2:]) < norm.ppf(share)
        return {i.path: i.label if right else "" for i, right in zip(images, is_right, strict=True)}

    shares, count = np.where(is_first, first_class or accuracy, accuracy), 0
    for _ in range(DRAWS):
        ease = part(*VARIANCES[:2])
        found = compare(by_slice, answers(ease, ACCURACY), answers(ease, shares), GateSettings())
        count += any(each.is_regression for each in found)
    return count / DRAWS


if __name__ == "__main__":
    print("equal, 10 points worse, one class at 10%")
    for shape in SHAPES:
        rates = refused(shape, ACCURACY), refused(shape, 0.75), refused(shape, ACCURACY, 0.1)
        print(*(f"{rate:.1%}" for rate in rates), shape)
