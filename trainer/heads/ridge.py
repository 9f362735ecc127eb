"""Fits the linear head: a class-weighted ridge classifier, then a temperature."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.blas import ssyrk

from histoline.model.heads.dense import DenseHead, Floats
from histoline.model.training_record import Trial
from histoline.trainer.features import LabelledFeatures, Standard, balancing_weights
from histoline.trainer.heads.search import Fitted, Problem, calibrate

# Relative to the features' total variance, so that one grid suits any ensemble and data size.
# Larger ones can win on a few patients' loss, but scored worse in validation on every set tried.
PENALTIES = (1e-3, 3e-4, 1e-4, 3e-5, 1e-5)


def fit_ridge(problem: Problem) -> Fitted:
    standard, validation = problem.standard, problem.validation
    found = solutions(problem.train, problem.class_count, standard, PENALTIES, problem.nuisances)
    scores = np.hstack([(block - standard.mean) @ found for block in validation.blocks()])
    trials = [
        calibrate({"penalty": penalty}, each, validation.labels)
        for penalty, each in zip(PENALTIES, scores, strict=True)
    ]
    # Loss tells settings apart where accuracy, on a small split, only shows ties and noise.
    chosen = min(trials, key=lambda trial: trial.loss)
    return Fitted(_head(standard, found[trials.index(chosen)], chosen), trials, chosen)


def refit_ridge(
    everything: LabelledFeatures,
    class_count: int,
    standard: Standard,
    chosen: Trial,
    nuisances: Floats | None = None,
) -> DenseHead:
    penalty = float(chosen.settings["penalty"])
    (solution,) = solutions(everything, class_count, standard, [penalty], nuisances)
    return _head(standard, solution, chosen)


def _head(standard: Standard, solution: Floats, trial: Trial) -> DenseHead:
    weights = solution / np.float32(trial.temperature)
    return DenseHead(standard.mean, [(weights, np.zeros(weights.shape[1], np.float32))])


def solutions(
    train: LabelledFeatures,
    class_count: int,
    standard: Standard,
    penalties: Sequence[float],
    nuisances: Floats | None = None,
) -> Floats:
    """Each penalty's exact weights, from one Gram matrix over the shorter side.

    Every class counts equally in the mean, so the fit needs no intercept. Each of the
    `nuisances` is one more row, whose target is zero.
    """
    roots, width = np.sqrt(balancing_weights(train.labels))[:, None], len(standard.mean)
    targets = (np.eye(class_count, dtype="f")[train.labels] - np.float32(1 / class_count)) * roots
    ignored = np.zeros((0, width), "f") if nuisances is None else nuisances / standard.scale
    found: list[Floats]
    if len(targets) < width:
        features = np.concatenate([np.empty((len(targets), width), "f"), ignored])
        for rows, block in train.numbered():
            features[rows] = (block - standard.mean) / standard.scale * roots[rows]
        targets = np.pad(targets, ((0, len(ignored)), (0, 0)))
        found = [features.T @ each for each in _solve(features @ features.T, targets, penalties)]
    else:
        gram = np.zeros((width, width), np.float32, order="F")
        if len(ignored):
            gram = ssyrk(1, ignored.T, c=gram, overwrite_c=True)
        right_side = np.zeros((width, class_count), np.float32)
        for rows, block in train.numbered():
            weighted = (block - standard.mean) / standard.scale * roots[rows]
            gram = ssyrk(1, weighted.T, beta=1, c=gram, overwrite_c=True)  # The upper triangle.
            right_side += weighted.T @ targets[rows]
        found = list(_solve(gram, right_side, penalties))
    return np.array(found) / standard.scale[:, None]


def _solve(gram: Floats, right_side: Floats, penalties: Sequence[float]) -> Iterator[Floats]:
    diagonal = gram.diagonal().copy()
    for penalty in penalties:
        np.fill_diagonal(gram, diagonal + penalty)
        yield cho_solve(cho_factor(gram), right_side)
