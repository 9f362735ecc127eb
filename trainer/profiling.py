"""Measures what is usual for a trained model. The test split has no part in it."""

import itertools
import math
from collections.abc import Container, Iterator

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike, NDArray

from histoline.datasets.samples import Sample
from histoline.model.answers import FAMILIAR_SHARE
from histoline.model.ensemble import Ensemble
from histoline.model.explanations.gradcam import Borders
from histoline.model.flags.defects import DefectLimits
from histoline.model.flags.profile import Familiarity, TrainingProfile
from histoline.model.flags.staining import StainLimits, stain_strength
from histoline.model.forward import CLASS_INDEX, IMAGE_BYTES, Forward
from histoline.model.heads.dense import Floats
from histoline.model.preprocessing import Batch, Tensors, batch_size, map_images
from histoline.trainer.data import TrainingData, standard_for

SIZE_TOLERANCE = 1.5
# The sample of training images: 96 tiles, or 16 photos of 700x460.
SAMPLED_PIXELS, SAMPLED_IMAGES = 5_000_000, (16, 96)
# From training and from validation. A stain's range takes more images, but no network.
STAINED_IMAGES, STAINED_OF_A_CLASS = 400, (8, 48)


def fit_borders(forward: Forward, ensemble: Ensemble, data: TrainingData) -> Borders:
    measure = tf.function(forward.measure_borders, [IMAGE_BYTES], autograph=False)
    batches = itertools.batched(_usual_images(ensemble, data), batch_size(ensemble.sizes))
    results = [measure([each.encoded() for each in batch]) for batch in batches]
    return {n: np.concatenate([each[n] for each in results]).mean(axis=0) for n in results[0]}


def fit_profile(
    forward: Forward,
    ensemble: Ensemble,
    data: TrainingData,
    sides: ArrayLike,
    telling: Container[str] | None = None,
) -> TrainingProfile:
    """Where most tiles do not show their slide's diagnosis, `telling` has the paths that do."""
    least_sides, most_sides = np.asarray(sides, np.float32)
    seen = _measured(forward, _usual_images(ensemble, data))
    maps = _measured(forward, _usual_images(ensemble, data, telling)) if telling else seen
    by_class = [maps["heatmap_class"] == label for label in range(data.class_count)]
    return TrainingProfile(
        familiarity=fit_familiarity(ensemble, data),
        defects=DefectLimits.of(seen["cells"]),
        least_sides=least_sides / SIZE_TOLERANCE,
        most_sides=most_sides * SIZE_TOLERANCE,
        typical_strengths=_typical(maps["heatmap_strength"], by_class),
        typical_classic_strengths=_typical(maps["classic_strength"], by_class),
        staining=_fit_staining(ensemble, data),
    )


def _typical(strengths: Floats, by_class: list[NDArray[np.bool_]]) -> Floats:
    """Each class's median. An empty map has no peak, and a scale of zero could show nothing."""
    peaks = (strengths[is_own & (strengths > 0)] for is_own in by_class)
    return np.array([np.median(each) if each.size else 0 for each in peaks], np.float32)


def _fit_staining(ensemble: Ensemble, data: TrainingData) -> StainLimits:
    def strengths(batch: Batch) -> Tensors:
        return {"stain": stain_strength(batch.images[batch.largest])}

    @tf.function(input_signature=[IMAGE_BYTES], autograph=False)
    def measure(image_bytes: tf.Tensor) -> tf.Tensor:
        return map_images(strengths, image_bytes, ensemble.sizes)["stain"]

    count = int(np.clip(STAINED_IMAGES // data.class_count, *STAINED_OF_A_CLASS))
    samples = itertools.chain(data.train.sample(count), data.validation.sample(count))
    by_class: list[list[float]] = [[] for _ in range(data.class_count)]
    for batch in itertools.batched(samples, 16):
        measured = measure([each.encoded() for each in batch]).numpy()
        for sample, strength in zip(batch, measured, strict=True):
            by_class[sample.label_index].append(strength)
    return StainLimits.of([np.array(each) for each in by_class])


def fit_familiarity(ensemble: Ensemble, data: TrainingData) -> Familiarity:
    """The centre and spread are the training split's, and the limit is the validation split's."""
    train, validation = data.train, data.validation
    standard = standard_for(ensemble, train.features)
    unlimited = Familiarity(standard.mean, standard.scale)
    distances = np.concatenate([unlimited.distance(b) for b in validation.features.blocks()])
    limit = np.quantile(distances, FAMILIAR_SHARE, method="higher")
    return Familiarity(standard.mean, standard.scale * max(limit, np.float32(1e-6)))


def _usual_images(
    ensemble: Ensemble, data: TrainingData, among: Container[str] | None = None
) -> Iterator[Sample]:
    count = np.clip(SAMPLED_PIXELS // max(size.pixels for size in ensemble.sizes), *SAMPLED_IMAGES)
    return data.train.sample(math.ceil(count / data.class_count), among)


def _measured(forward: Forward, samples: Iterator[Sample]) -> dict[str, Floats]:
    """Each image's cells, and the peaks of its maps for its own class."""
    names = "cells", "heatmap_strength", "classic_strength", "heatmap_class"
    measure = tf.function(forward.explain, [IMAGE_BYTES, CLASS_INDEX], autograph=False)
    results = [
        measure([each.encoded() for each in batch], [each.label_index for each in batch])
        for batch in itertools.batched(samples, 8)
    ]
    return {name: np.concatenate([each[name] for each in results]) for name in names}
