"""Folds within the images that a model is fitted on, which keep each patient whole."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from histoline.model.heads.dense import Floats
from histoline.trainer.features import LabelledFeatures, Labels

FOLDS = 5


def numbered_groups(paths: Sequence[str], groups: Mapping[str, str]) -> Labels:
    """An image with no group is one of its own."""
    return np.unique([groups.get(path, f"/{path}") for path in paths], return_inverse=True)[1]


def deal_folds(groups: Labels, labels: Labels, count: int = FOLDS) -> Labels:
    """Each row's fold. Groups are dealt out by their main class, to spread each over the folds."""
    counts = np.zeros((groups.max() + 1, labels.max() + 1))
    np.add.at(counts, (groups, labels), 1)
    order = np.argsort((counts / np.maximum(counts.sum(axis=0), 1)).argmax(axis=1), kind="stable")
    return (np.argsort(order) % count)[groups]


def scores_in_folds(
    values: Floats,
    labels: Labels,
    groups: Labels,
    class_count: int,
    score: Callable[[LabelledFeatures, Floats], Floats],
) -> Floats:
    """Each row's, from a head that never saw its group. `score` fits one, and asks it."""
    folds, scores = deal_folds(groups, labels), np.zeros((len(labels), class_count), "f")
    for fold in np.unique(folds):
        if not (own := folds == fold).all():
            scores[own] = score(LabelledFeatures.of(values[~own], labels[~own]), values[own])
    return scores
