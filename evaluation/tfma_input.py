"""Hands TFMA a model's answers, with what it slices them by."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma

from histoline.datasets.inventory import Listing
from histoline.evaluation.diagnoses import Answer
from histoline.evaluation.slices import Slicing

ROWS_PER_BATCH = 1024
PREDICTIONS = {"probabilities", "fast_probabilities"}


def answer_batches(
    scored: Iterable[Listing],
    answers: Mapping[str, Answer],
    classes: list[str],
    slicings: list[Slicing],
) -> Iterator[tfma.Extracts]:
    """As JSON, which Beam carries far more cheaply than an extract for each image."""
    names = {name for slicing in slicings for name in slicing}

    def row(image: Listing) -> object:
        features = {name: value for name in names if (value := image.feature(name)) is not None}
        predictions = answers[image.path].model_dump(include=PREDICTIONS, exclude_none=True)
        return features, classes.index(image.label), predictions

    for rows in itertools.batched(map(row, scored), ROWS_PER_BATCH):
        yield {tfma.INPUT_KEY: json.dumps(rows).encode()}


def _extracts(batch: tfma.Extracts) -> Iterator[tfma.Extracts]:
    for features, label, predictions in json.loads(batch[tfma.INPUT_KEY]):
        yield {
            tfma.FEATURES_KEY: {name: _array(value) for name, value in features.items()},
            tfma.LABELS_KEY: np.array([label]),
            tfma.PREDICTIONS_KEY: {name: np.array(row) for name, row in predictions.items()},
        }


def _array(value: Any) -> np.ndarray:
    return np.array([value.encode()], object) if isinstance(value, str) else np.array([value])


def answer_extractor() -> tfma.extractors.Extractor:
    return tfma.extractors.Extractor("Answers", beam.FlatMap(_extracts))
