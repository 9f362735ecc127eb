"""What every head is fitted on, and how its settings are scored on the validation split."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from histoline.model.heads.dense import Floats
from histoline.model.stages import Head
from histoline.model.training_record import Choices, Trial
from histoline.trainer.features import LabelledFeatures, Labels, Standard, balancing_weights

LOG_SHARPNESS_RANGE = (-3.0, 5.0)


@dataclass(frozen=True)
class Problem:
    train: LabelledFeatures
    validation: LabelledFeatures
    class_count: int
    standard: Standard
    seed: int = 0
    groups: Mapping[str, str] = field(default_factory=dict)  # As in the plan.
    nuisances: Floats | None = None  # As in the training data.


@dataclass(frozen=True)
class Fitted:
    head: Head
    trials: list[Trial]
    chosen: Trial


def score(settings: Choices, logits: Floats, labels: Labels, temperature: float = 1) -> Trial:
    weights, class_count = balancing_weights(labels), logits.shape[1]
    # Platt's smoothing: a flawless but small validation split must not yield certainty.
    doubt = 1 / (len(labels) + 2)
    targets = np.where(np.eye(class_count)[labels], 1 - doubt, doubt / (class_count - 1))
    log_probabilities = log_softmax(logits.astype(float) / temperature, axis=1)
    return Trial(
        settings=settings,
        temperature=temperature,
        loss=-weights @ (targets * log_probabilities).sum(axis=1),
        balanced_accuracy=np.average(
            logits.argmax(axis=1) == labels, weights=weights.astype(float)
        ),
    )


def calibrate(settings: Choices, logits: Floats, labels: Labels) -> Trial:
    """The trial at the temperature that gives the lowest loss."""

    def at(log_sharpness: float) -> Trial:
        return score(settings, logits, labels, np.exp(-log_sharpness))

    return at(minimize_scalar(lambda x: at(x).loss, bounds=LOG_SHARPNESS_RANGE, method="bounded").x)


def logits_of(head: Head, features: LabelledFeatures) -> Floats:
    """By the very ops that are served."""
    return np.concatenate([np.asarray(head.logits(block)) for block in features.blocks()])
