"""Finds the training and validation labels that are probably wrong.

A model agrees with the labels that it was trained on, so each image is judged by a linear head that
never saw its patient. Alone, that would fill the list with one unusual patient, who is misjudged
throughout. So a second head, which saw the patient's other images, counts as much in the ranking.
The features are the frozen members', since tuned ones have seen every label.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import softmax

from histoline.model.heads.dense import Floats
from histoline.trainer.features import LabelledFeatures, Labels, Standard
from histoline.trainer.folds import numbered_groups, scores_in_folds
from histoline.trainer.heads.ridge import solutions
from histoline.trainer.heads.search import calibrate

PENALTY = 1e-3
# Features are summed, with random signs, into this many. That keeps all the fits cheap.
SKETCH_WIDTH = 1024


def out_of_fold(
    features: LabelledFeatures, standard: Standard, class_count: int, groups: Mapping[str, str]
) -> dict[str, list[float]]:
    """Each image's probabilities, by path, with the likeliest wrong label first."""
    rows = features.originals()
    paths, labels = [features.paths[row] for row in rows], features.labels[rows]
    sketch = _sketch(features, standard)[rows]
    by_patient, by_image = (
        _probabilities(sketch, labels, numbered_groups(paths, each), class_count)
        for each in (groups, {})
    )
    trust = (by_patient + by_image)[np.arange(len(rows)), labels]
    return {paths[row]: by_patient[row].tolist() for row in np.argsort(trust, kind="stable")}


def _probabilities(sketch: Floats, labels: Labels, groups: Labels, class_count: int) -> Floats:
    scores = scores_in_folds(sketch, labels, groups, class_count, partial(_scores, class_count))
    return softmax(scores / calibrate({}, scores, labels).temperature, axis=1)


def _sketch(features: LabelledFeatures, standard: Standard) -> Floats:
    random, width = np.random.default_rng(0), len(standard.mean)
    signs = random.choice(np.array([-1, 1], "f"), width) / standard.scale
    summing = sparse.csr_array((signs, (range(width), random.permutation(width) % SKETCH_WIDTH)))
    return np.concatenate([(block - standard.mean) @ summing for block in features.blocks()])


def _scores(class_count: int, train: LabelledFeatures, asked: Floats) -> Floats:
    standard = Standard.of(train, [asked.shape[1]])
    standard = replace(standard, scale=np.ones_like(standard.scale))  # The sketch has its scale.
    (weights,) = solutions(train, class_count, standard, [PENALTY])
    return (asked - standard.mean) @ weights
