"""Measures what is usual for a trained model. The test split has no part in it."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from histoline.serving.defects import DefectLimits
from histoline.serving.forward import CLASS_INDEX, IMAGE_BYTES, Forward
from histoline.serving.heads.dense import Floats
from histoline.serving.norms import Familiarity, Norms
from histoline.trainer.ensemble import Ensemble
from histoline.trainer.material import Material, Split, standard_for
from histoline.trainer.samples import Sample

FAMILIAR_SHARE = 0.95
SIZE_TOLERANCE = 1.5
# Of the median peak on the class's own images.
LEAST_STRENGTH = 0.5
# The sample of training images: 96 tiles, or 16 photos of 700x460.
SAMPLED_PIXELS, SAMPLED_IMAGES = 5_000_000, (16, 96)


def fit_norms(forward: Forward, ensemble: Ensemble, material: Material, sides: ArrayLike) -> Norms:
    least_sides, most_sides = np.asarray(sides, np.float32)
    count = np.clip(SAMPLED_PIXELS // max(size.pixels for size in ensemble.sizes), *SAMPLED_IMAGES)
    seen = _measured(forward, _sample(material.train, math.ceil(count / material.class_count)))
    strengths, labels = seen["heatmap_strength"], seen["heatmap_class"]
    usual = [np.median(strengths[labels == label]) for label in range(material.class_count)]
    return Norms(
        familiarity=fit_familiarity(ensemble, material),
        defects=DefectLimits.of(seen["cells"]),
        least_sides=least_sides / SIZE_TOLERANCE,
        most_sides=most_sides * SIZE_TOLERANCE,
        least_strengths=LEAST_STRENGTH * np.array(usual, np.float32),
    )


def fit_familiarity(ensemble: Ensemble, material: Material) -> Familiarity:
    """The centre and spread are the training split's, and the limit is the validation split's."""
    train, validation = material.train, material.validation
    standard = standard_for(ensemble, train.features)
    unlimited = Familiarity(standard.mean, standard.scale)
    distances = np.concatenate([unlimited.distance(b) for b in validation.features.blocks()])
    limit = np.quantile(distances, FAMILIAR_SHARE, method="higher")
    return Familiarity(standard.mean, standard.scale * max(limit, np.float32(1e-6)))


def _sample(train: Split, of_each_class: int) -> Iterator[Sample]:
    """Chosen by digest, which is as good as at random, and the same in every run."""
    features = train.features
    by_class: dict[int, list[str]] = {}
    # An image's augmented copies come after it, under its path.
    rows = zip(features.paths, features.digests, features.labels, strict=True)
    first = {path: (digest, label) for path, digest, label in reversed(list(rows))}
    for path, (_, label) in sorted(first.items(), key=lambda item: item[1]):
        by_class.setdefault(label, []).append(path)
    chosen = {path for paths in by_class.values() for path in paths[:of_each_class]}
    return (sample for sample in train.samples() if sample.path in chosen)


def _measured(forward: Forward, samples: Iterator[Sample]) -> dict[str, Floats]:
    """Each image's cells, and the peak of its map for its own class."""
    names = "cells", "heatmap_strength", "heatmap_class"
    measure = tf.function(forward.explain, [IMAGE_BYTES, CLASS_INDEX], autograph=False)
    results = [
        measure([each.encoded() for each in batch], [each.label_index for each in batch])
        for batch in itertools.batched(samples, 8)
    ]
    return {name: np.concatenate([each[name] for each in results]) for name in names}
