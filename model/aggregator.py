"""From the probabilities of a patient's or a slide's images to one answer for them all."""

import math
from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

from histoline.common.errors import InputError
from histoline.common.wording import counted

HINT = " If any image of one class makes the diagnosis, name that class as data.positive_class."


class Aggregator(BaseModel, frozen=True):
    """The result is called as one image's probabilities are, by the same operating point."""

    # Where there is one, a patient is of this class if any of its images is.
    positive_index: int | None = None
    # The share of the images that is averaged: those most like the positive class. A share, since
    # the top few of many images are higher than those of a few, whatever the diagnosis.
    top_share: float = 1
    # Not so where the training patients had no one class each, or all had the same.
    is_meaningful: bool = True
    # The validation patients that the share was chosen on. None where there was no choice.
    chosen_on: int | None = None
    # For whole slides: a slope and an intercept, from the log odds of that mean to the slide's.
    calibration: tuple[float, float] | None = None
    # The model learned from diagnoses, and its attention weighs the images in place of all this.
    by_attention: bool = False

    @property
    def name(self) -> str:
        if self.by_attention:
            return "attention"
        if not self.is_meaningful:
            return "none"
        return "mean" if self.top_share == 1 else f"top {100 * self.top_share:g}%"

    def combine(self, probabilities: ArrayLike) -> NDArray[np.float64]:
        if self.by_attention:
            raise InputError("This model weighs images by attention. Use `diagnose`, with a Bag.")
        rows = np.asarray(probabilities, float)
        return self.averaged(rows[self.counted(rows)])

    def averaged(self, counted_rows: NDArray[np.float64]) -> NDArray[np.float64]:
        mean = np.asarray(counted_rows.mean(axis=0))
        if self.calibration is None or self.positive_index is None:
            return mean
        slope, intercept = self.calibration
        is_positive = np.arange(2) == self.positive_index
        return attended(is_positive * (slope * log_odds(mean[self.positive_index]) + intercept))

    def counted(self, rows: NDArray[np.floating]) -> NDArray[np.intp]:
        """Which of the images are averaged."""
        if self.positive_index is None:
            return np.arange(len(rows))
        count = math.ceil(self.top_share * len(rows) - 1e-9)
        return np.argsort(-rows[:, self.positive_index])[:count]

    @staticmethod
    def weigh(votes: NDArray[np.floating]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """By attention: the bag's probabilities, and for each class each image's share."""
        logits, attention = np.swapaxes(votes, 0, 1).astype(float)
        shares = attended(attention)
        return attended((shares * logits).sum(axis=0)), shares

    def describe(self, classes: list[str]) -> str:
        if self.by_attention:
            return "A patient or slide is called by its images, each weighed by attention."
        if not self.is_meaningful:
            return (
                "No patient or slide is given a class: those in training or validation had too few "
                "diagnoses to learn from, as where each has every kind of tissue."
                + HINT
                * (len(classes) == 2 and self.positive_index is None)
            )
        images = "all its images"
        if self.positive_index is not None and self.top_share < 1:
            positive = classes[self.positive_index]
            images = f"the {100 * self.top_share:g}% of its images that are most like {positive}"
        how = "That is the default rule."
        if self.calibration and self.chosen_on:
            slides = counted(self.chosen_on, "validation slide")
            how = f"That share and its threshold were set on {slides}."
        elif self.chosen_on:
            how = f"That rule was chosen on {counted(self.chosen_on, 'validation patient')}."
        return f"A patient or slide is called by the mean probabilities of {images}. {how}"


def attended[Kind: np.floating](logits: NDArray[Kind]) -> NDArray[Kind]:
    """A softmax down the rows. SciPy's takes longer to import than a client's answer does."""
    raised = np.exp(logits - logits.max(axis=0))
    return raised / raised.sum(axis=0)


def log_odds(probability: ArrayLike) -> NDArray[np.float64]:
    bounded = np.clip(probability, 1e-7, 1 - 1e-7, dtype=float)  # As near as float32 comes.
    return np.asarray(np.log(bounded / (1 - bounded)))


def label_of_patient(labels: Collection[int], positive_index: int | None) -> int | None:
    """From its images' labels. None where they differ, and no class outweighs the others."""
    distinct = set(labels)
    if positive_index in distinct:
        return positive_index
    return distinct.pop() if len(distinct) == 1 else None
