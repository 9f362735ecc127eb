"""Turns bags' scores into logits, by the straight lines that give the lowest loss."""

import numpy as np
from scipy.optimize import minimize

from histoline.model.heads.dense import Floats
from histoline.trainer.features import Labels
from histoline.trainer.heads.search import score

# A class's logit rises with its score, whatever a few bags suggest.
LEAST_SLOPE = 1e-3


def calibrated(
    scores: Floats, labels: Labels, sought: tuple[int, ...]
) -> tuple[Floats, Floats, Floats]:
    """The slopes [sought, classes] and the biases, with the logits that they give.

    `scores` has a column for each class in `sought`. Of two classes, one is enough.
    """
    count = max(2, len(sought))
    signs = np.eye(count)[list(sought)] - (count == 2) / 2

    def parts(values: Floats) -> tuple[Floats, Floats]:
        return values[: len(sought), None] * signs, values[len(sought) :]

    def logits(values: Floats) -> Floats:
        mixing, biases = parts(values)
        return scores @ mixing + biases

    bounds = [(LEAST_SLOPE, None)] * len(sought) + [(None, None)] * count
    start = np.r_[np.ones(len(sought)), np.zeros(count)]
    found = minimize(lambda x: score({}, logits(x), labels).loss, start, bounds=bounds).x
    mixing, biases = parts(found.astype("f"))
    return mixing.astype("f"), biases, logits(found)
