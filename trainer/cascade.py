"""Fits the `fast` signature: the cheapest member's own head, and when it is to be trusted."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from histoline.model.cascade import Cascade
from histoline.model.decision import OperatingPoint, decide
from histoline.model.ensemble import Ensemble
from histoline.model.export.info import EarlyExit
from histoline.model.flags.profile import Familiarity
from histoline.model.heads.dense import Floats
from histoline.model.stages import Head
from histoline.model.training_record import Trial
from histoline.trainer.data import TrainingData, standard_for
from histoline.trainer.features import LabelledFeatures
from histoline.trainer.folds import numbered_groups, scores_in_folds
from histoline.trainer.heads.ridge import fit_ridge, refit_ridge
from histoline.trainer.heads.search import logits_of
from histoline.trainer.profiling import fit_familiarity
from histoline.trainer.training import Trained, refit

# Enough to show an agreement of 0.995 with six images that differ.
ENOUGH_IMAGES = 1400
# A deferred image is decoded twice, and its members run in turn. Beyond this, `fast` is the slower.
MOST_DEFERRED = 0.75


@dataclass(frozen=True)
class _HeldOut:
    """Images, as heads that were not fitted on them see them."""

    unfamiliarity: Floats  # To the member that answers first.
    early: Floats  # Its head's logits.
    late: Floats  # The ensemble's probabilities.


def fit_cascade(
    trained: Trained, data: TrainingData, agreement: float, point: OperatingPoint | None = None
) -> tuple[Cascade, EarlyExit] | tuple[None, None]:
    """`data` has the trained members' features."""
    whole, data = trained.ensemble, replace(data, nuisances=trained.nuisances)
    # Tuned members have seen the training labels, and another head is too slow to fit in folds.
    is_refittable = trained.head_kind == "linear" and not whole.is_tuned
    in_folds = is_refittable and len(data.validation.features.paths) < ENOUGH_IMAGES
    sample = _sample(data) if in_folds else []
    count = len(sample or data.validation.features.paths)
    if len(whole.members) == 1 or (allowed := allowed_disagreements(count, agreement)) < 0:
        return None, None
    part = cheapest_part(whole)
    own = data.for_part(whole, part)
    fitted = fit_ridge(own.problem(part, seed=0))
    cascade = Cascade(
        member=whole.members.index(part.members[0]),
        columns=whole.columns_of(part),
        head=refit(part, own, fitted) if trained.record.refitted else fitted.head,
        familiarity=fit_familiarity(part, own),
        threshold=0,
        point=point,
    )
    if in_folds:
        pooled, early = _in_folds(part, own, sample, fitted.chosen)
        _, late = _in_folds(whole, data, sample, trained.record.chosen)
        held = _HeldOut(cascade.familiarity.distance(pooled), early, softmax(late, axis=1))
    else:
        held = _in_validation(own.validation.features, fitted.head, cascade.familiarity, trained)
    confidence = cascade.confidence(held.early, held.unfamiliarity).numpy()
    differs = decide(softmax(held.early, axis=1), point) != decide(held.late, point)
    threshold = least_threshold(confidence, differs, allowed)
    if np.mean(deferred := confidence <= threshold) > MOST_DEFERRED:
        return None, None
    return replace(cascade, threshold=threshold), EarlyExit(
        member=part.members[0].name,
        threshold=threshold,
        asked_agreement=agreement,
        validation_agreement=1 - np.mean(differs & ~deferred),
        validation_deferred=np.mean(deferred),
        in_folds=in_folds,
    )


def cheapest_part(whole: Ensemble) -> Ensemble:
    # Only convolutions are counted, so a plug-in's count can be far too low.
    return min(
        whole.apart(), key=lambda e: (e.members[0].weights.origin == "plug-in", e.multiply_adds())
    )


def _sample(data: TrainingData) -> list[int]:
    """Rows of training and validation, by digest, which is as good as at random."""
    features = data.train.features + data.validation.features
    return sorted(sorted(features.originals(), key=features.digests.__getitem__)[:ENOUGH_IMAGES])


def _in_validation(
    features: LabelledFeatures, head: Head, familiarity: Familiarity, trained: Trained
) -> _HeldOut:
    distances = np.concatenate([familiarity.distance(block) for block in features.blocks()])
    late = [trained.record.validation_probabilities[path] for path in features.paths]
    return _HeldOut(distances, logits_of(head, features), np.array(late))


def _in_folds(
    ensemble: Ensemble, data: TrainingData, sample: list[int], chosen: Trial
) -> tuple[Floats, Floats]:
    """The sample's features, and its logits, each from a linear head that never saw its patient."""

    def score(train: LabelledFeatures, asked: Floats) -> Floats:
        standard = standard_for(ensemble, train)
        head = refit_ridge(train, data.class_count, standard, chosen, data.nuisances)
        return np.asarray(head.logits(asked))

    features = data.train.features + data.validation.features
    is_sampled = np.isin(np.arange(len(features.labels)), sample)
    values = np.concatenate([block[is_sampled[rows]] for rows, block in features.numbered()])
    groups = numbered_groups([features.paths[row] for row in sample], data.groups)
    return values, scores_in_folds(values, features.labels[sample], groups, data.class_count, score)


def allowed_disagreements(count: int, agreement: float) -> int:
    """Among `count` images, for the agreement to hold on the next one too, were it to differ.

    That is conformal risk control. The result is negative where `count` is too few to show it.
    """
    return math.floor((1 - agreement) * (count + 1) + 1e-9) - 1


def least_threshold(confidence: Floats, differs: NDArray[np.bool_], allowed: int) -> float:
    """The lowest that leaves at most `allowed` of the differing images above it."""
    return float(max(np.sort(confidence[differs])[::-1][allowed:], default=0))
