"""Folds within the images that a model is fitted on, which keep each patient whole."""

from collections.abc import Mapping, Sequence

import numpy as np

from histoline.trainer.features import Labels


def numbered_groups(paths: Sequence[str], groups: Mapping[str, str]) -> Labels:
    """An image with no group is one of its own."""
    return np.unique([groups.get(path, f"/{path}") for path in paths], return_inverse=True)[1]


def deal_folds(groups: Labels, labels: Labels, count: int) -> Labels:
    """Each row's fold. Groups are dealt out by their main class, to spread each over the folds."""
    counts = np.zeros((groups.max() + 1, labels.max() + 1))
    np.add.at(counts, (groups, labels), 1)
    order = np.argsort((counts / np.maximum(counts.sum(axis=0), 1)).argmax(axis=1), kind="stable")
    return (np.argsort(order) % count)[groups]
