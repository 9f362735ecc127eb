"""Finds the training and validation labels that are probably wrong.

A model agrees with the labels that it was trained on, so each image is judged by a linear head that
never saw its patient. Alone, that would fill the list with one unusual patient, who is misjudged
throughout. So a second head, which saw the patient's other images, counts as much in the ranking.
The features are the frozen members', since tuned ones have seen every label.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import softmax

from histoline.model.heads.dense import Floats
from histoline.trainer.features import ROWS_PER_BLOCK, LabelledFeatures, Labels, Standard
from histoline.trainer.folds import deal_folds, numbered_groups
from histoline.trainer.heads.ridge import solutions
from histoline.trainer.heads.search import calibrate

FOLDS, PENALTY = 5, 1e-3
# Features are summed, with random signs, into this many. That keeps all the fits cheap.
SKETCH_WIDTH = 1024


def out_of_fold(
    features: LabelledFeatures, standard: Standard, class_count: int, groups: Mapping[str, str]
) -> dict[str, list[float]]:
    """Each image's probabilities, by path, with the likeliest wrong label first."""
    # An image's static copies follow it, under its path.
    rows = np.sort(np.unique(features.paths, return_index=True)[1])
    paths, labels = [features.paths[row] for row in rows], features.labels[rows]
    sketch = _sketch(features, standard)[rows]
    by_patient, by_image = (
        _probabilities(sketch, labels, numbered_groups(paths, each), class_count)
        for each in (groups, {})
    )
    trust = (by_patient + by_image)[np.arange(len(rows)), labels]
    return {paths[row]: by_patient[row].tolist() for row in np.argsort(trust, kind="stable")}


def _probabilities(sketch: Floats, labels: Labels, groups: Labels, class_count: int) -> Floats:
    folds, scores = deal_folds(groups, labels, FOLDS), np.zeros((len(labels), class_count), "f")
    for fold in np.unique(folds):
        if not (own := folds == fold).all():
            scores[own] = _scores(sketch[~own], labels[~own], sketch[own], class_count)
    return softmax(scores / calibrate({}, scores, labels).temperature, axis=1)


def _sketch(features: LabelledFeatures, standard: Standard) -> Floats:
    random, width = np.random.default_rng(0), len(standard.mean)
    signs = random.choice(np.array([-1, 1], "f"), width) / standard.scale
    summing = sparse.csr_array((signs, (range(width), random.permutation(width) % SKETCH_WIDTH)))
    return np.concatenate([(block - standard.mean) @ summing for block in features.blocks()])


def _scores(train: Floats, labels: Labels, asked: Floats, class_count: int) -> Floats:
    parts = np.array_split(train, len(train) // ROWS_PER_BLOCK + 1)
    features = LabelledFeatures(lambda: iter(parts), labels, [], [])
    standard = Standard.of(features, [train.shape[1]])
    standard = replace(standard, scale=np.ones_like(standard.scale))  # The sketch has its scale.
    (weights,) = solutions(features, class_count, standard, [PENALTY])
    return (asked - standard.mean) @ weights
