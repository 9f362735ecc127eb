"""Chooses and measures the training and validation images that a cohort is compared with."""

import itertools
from collections import Counter
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from histoline.datasets.samples import Sample
from histoline.model.ensemble import Ensemble
from histoline.model.flags.offsets import Offsetting, measure_colour
from histoline.model.forward import IMAGE_BYTES
from histoline.model.preprocessing import Batch, Tensors, map_images
from histoline.model.shift import Reference, Vectors
from histoline.trainer.data import TrainingData, standard_for
from histoline.trainer.features import LabelledFeatures
from histoline.trainer.folds import numbered_groups
from histoline.trainer.shift import Numbers, Rows, fit_reference, sketching

# 2,400 tiles, or 400 photos. Each is decoded again for its colour, but meets no network.
SAMPLED_PIXELS, SAMPLED_IMAGES = 120_000_000, (400, 2400)
# With fewer images each, a patient's own offset could not be told from its images' noise.
IMAGES_OF_A_PATIENT = 4


def fit_shift(
    ensemble: Ensemble, data: TrainingData, columns: slice
) -> tuple[Offsetting, Reference] | tuple[None, None]:
    """`columns` are the features to go by."""
    count = np.clip(SAMPLED_PIXELS // max(size.pixels for size in ensemble.sizes), *SAMPLED_IMAGES)
    rows, matrix = _rows(ensemble, data, columns, int(count))
    if (fitted := fit_reference(rows)) is None:
        return None, None
    projection, reference = fitted
    weights, centre = (
        np.asarray(each @ projection.weights, np.float32) for each in (matrix, projection.centre)
    )
    return Offsetting(columns, weights, centre), reference


def _rows(
    ensemble: Ensemble, data: TrainingData, columns: slice, count: int
) -> tuple[Rows, Vectors]:
    """Of at most `count` images, with the matrix that made them."""
    features = data.train.features + data.validation.features
    patients = numbered_groups(features.paths, data.groups)
    chosen = _chosen(features, patients, count)
    matrix = sketching(standard_for(ensemble, data.train.features).deviation[columns])
    paths = {features.paths[row] for row in np.flatnonzero(chosen)}
    samples = itertools.chain(data.train.samples(), data.validation.samples())
    colours = measure_colours(ensemble, (each for each in samples if each.path in paths))
    values = []
    for rows, block in features.numbered():
        if own := [
            colours[path] for path in itertools.compress(features.paths[rows], chosen[rows])
        ]:
            values.append(np.hstack([own, block[chosen[rows], columns]]) @ matrix)
    return Rows(np.vstack(values, dtype=float), features.labels[chosen], patients[chosen]), matrix


def _chosen(features: LabelledFeatures, patients: Numbers, count: int) -> np.ndarray:
    """Each patient's classes give a few images in turn, by digest, so as good as at random."""
    taken, places = Counter[tuple[int, int]](), dict[tuple[int, int], int]()
    turns = {}
    for row in sorted(features.originals(), key=features.digests.__getitem__):
        cell = patients[row], features.labels[row]
        if cell not in places:  # Classes take turns too, so that a rare one is not left out.
            places[cell] = taken[-1, cell[1]]
            taken[-1, cell[1]] += 1
        turns[row] = taken[cell] // IMAGES_OF_A_PATIENT, places[cell]
        taken[cell] += 1
    return np.isin(np.arange(len(patients)), sorted(turns, key=turns.__getitem__)[:count])


def measure_colours(ensemble: Ensemble, samples: Iterable[Sample]) -> dict[str, Vectors]:
    def colours(batch: Batch) -> Tensors:
        return {"colour": measure_colour(batch.images[batch.largest])}

    @tf.function(input_signature=[IMAGE_BYTES], autograph=False)
    def measure(image_bytes: tf.Tensor) -> tf.Tensor:
        return map_images(colours, image_bytes, ensemble.sizes)["colour"]

    found: dict[str, Vectors] = {}
    for batch in itertools.batched(samples, 32):
        measured = measure([each.encoded() for each in batch]).numpy()
        found |= dict(zip((each.path for each in batch), measured, strict=True))
    return found
