"""Tests on a sample whether the model's answer depends on the pixels that its heatmap marks."""

import itertools
import math
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel

from histoline.common import progress
from histoline.datasets.inventory import ImageRecord
from histoline.imaging.decode import Picture
from histoline.imaging.perturbation import deleted_and_inserted
from histoline.model.export.info import Size

if TYPE_CHECKING:
    from histoline.model.predictor import Predictor

# Symmetric about a half, so that a random map scores zero.
SHARES = (0.25, 0.5, 0.75)
# 24 tiles, or 6 photos of 700x460. Each goes through the model seven times.
SAMPLED_PIXELS, SAMPLED_IMAGES = 1_250_000, (6, 24)


class Faithfulness(BaseModel):
    """Mean probabilities of the predicted class."""

    count: int
    insertion: float  # With only the marked pixels left sharp.
    deletion: float  # With only those blurred.
    score: float  # The first less the second.
    standard_error: float | None


def sample_of(test: list[ImageRecord], input_size: Size) -> list[ImageRecord]:
    """By digest, which is as good as at random, and the same for every model."""
    count = np.clip(SAMPLED_PIXELS // input_size.pixels, *SAMPLED_IMAGES)
    return sorted(test, key=lambda image: image.digest)[:count]


def measure_faithfulness(model: "Predictor", images: list[bytes]) -> Faithfulness:
    wholes = model.explain(images)
    # `predict` would be no quicker: a signature's first call takes seconds.
    answers = model.iter_explain(
        Picture(image)
        for whole in wholes
        for kind in deleted_and_inserted(whole.image, whole.heatmap, SHARES)
        for image in kind
    )
    kept = []
    for whole, own in zip(wholes, itertools.batched(answers, 2 * len(SHARES)), strict=True):
        kept.append([each.prediction.probabilities[whole.class_name] for each in own])
        progress.advance()
    deletion, insertion = np.reshape(kept, (len(wholes), 2, -1)).mean(axis=2).T
    gaps = insertion - deletion
    return Faithfulness(
        count=len(gaps),
        insertion=insertion.mean(),
        deletion=deletion.mean(),
        score=gaps.mean(),
        standard_error=gaps.std(ddof=1) / math.sqrt(len(gaps)) if len(gaps) > 1 else None,
    )
