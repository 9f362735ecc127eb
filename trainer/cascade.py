"""Fits the `fast` signature: the cheapest member's own head, and when it is to be trusted."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from histoline.model.cascade import Cascade
from histoline.model.decision import OperatingPoint, decide
from histoline.model.export.info import EarlyExit
from histoline.model.heads.dense import Floats
from histoline.trainer.data import TrainingData
from histoline.trainer.heads.ridge import fit_ridge
from histoline.trainer.heads.search import logits_of
from histoline.trainer.profiling import fit_familiarity
from histoline.trainer.training import Trained, refit


def fit_cascade(
    trained: Trained, data: TrainingData, agreement: float, point: OperatingPoint | None = None
) -> tuple[Cascade, EarlyExit] | tuple[None, None]:
    """`data` has the trained members' features. Both heads are compared before any refit."""
    whole, paths = trained.ensemble, data.validation.features.paths
    allowed = allowed_disagreements(len(paths), agreement)
    if len(whole.members) == 1 or allowed < 0:
        return None, None
    # Only convolutions are counted, so a plug-in's count can be far too low.
    part = min(
        whole.apart(), key=lambda e: (e.members[0].weights.origin == "plug-in", e.multiply_adds())
    )
    own = replace(data, nuisances=trained.nuisances).for_part(whole, part)
    fitted = fit_ridge(own.problem(part, seed=0))
    early = logits_of(fitted.head, own.validation.features)
    late = np.array([trained.record.validation_probabilities[path] for path in paths])
    confidence = softmax(early + point.offsets if point else early, axis=1).max(axis=1)
    differs = decide(softmax(early, axis=1), point) != decide(late, point)
    threshold = least_threshold(confidence, differs, allowed)
    deferred = confidence <= threshold
    cascade = Cascade(
        member=whole.members.index(part.members[0]),
        columns=whole.columns_of(part),
        head=refit(part, own, fitted) if trained.record.refitted else fitted.head,
        familiarity=fit_familiarity(part, own),
        threshold=threshold,
        point=point,
    )
    return cascade, EarlyExit(
        member=part.members[0].name,
        threshold=threshold,
        asked_agreement=agreement,
        validation_agreement=1 - np.mean(differs & ~deferred),
        validation_deferred=np.mean(deferred),
    )


def allowed_disagreements(count: int, agreement: float) -> int:
    """Among `count` images, for the agreement to hold on the next one too, were it to differ.

    That is conformal risk control. The result is negative where `count` is too few to show it.
    """
    return math.floor((1 - agreement) * (count + 1) + 1e-9) - 1


def least_threshold(confidence: Floats, differs: NDArray[np.bool_], allowed: int) -> float:
    """The lowest that leaves at most `allowed` of the differing images above it."""
    return float(max(np.sort(confidence[differs])[::-1][allowed:], default=0))
