"""TFMA's extracts as answers, and the step that makes one extract of each bag's tiles."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma

from histoline.common import progress
from histoline.datasets.bags import as_scored, bags_of
from histoline.datasets.inventory import Inventory
from histoline.evaluation.diagnoses import Answer, diagnosed
from histoline.evaluation.slices import Slicing
from histoline.model.export.info import ModelInfo

type Features = dict[str, Any]


def answer_in(extracts: tfma.Extracts) -> tuple[str, Answer]:
    """With the image's path, or the bag's name."""
    outputs = extracts[tfma.PREDICTIONS_KEY]
    probabilities, vote = np.ravel(outputs["probabilities"]).tolist(), outputs.get("vote")
    return np.ravel(extracts[tfma.FEATURES_KEY]["path"])[0].decode(), Answer(
        probabilities=probabilities,
        flags=np.ravel(outputs["flags"])[0].decode().split(),
        vote=None if vote is None else np.reshape(vote, (2, -1)).tolist(),
        deciding=outputs["deciding"][0].decode() if "deciding" in outputs else None,
    )


def bag_extractor(
    inventory: Inventory, slicings: list[Slicing], model: ModelInfo
) -> tfma.extractors.Extractor:
    """It goes before the slices' keys, so that TFMA counts bags."""
    names = {
        tile.path: name for name, own in bags_of(inventory.split("test")).items() for tile in own
    }
    wanted = {"path", "label", *(name for slicing in slicings for name in slicing)}
    features = {
        bag.path: {name: value for name in wanted if (value := bag.feature(name)) is not None}
        for bag in as_scored(inventory).split("test")
    }
    return tfma.extractors.Extractor("Bags", _by_bag(names, features, model))


@beam.ptransform_fn
def _by_bag(
    extracts: beam.PCollection,
    names: dict[str, str],
    features: dict[str, Features],
    model: ModelInfo,
) -> beam.PCollection:
    return (
        extracts
        | beam.Map(_keyed, names)
        | beam.GroupByKey()
        | beam.Map(_bag_extracts, features, model)
    )


def _keyed(extracts: tfma.Extracts, names: dict[str, str]) -> tuple[str, tuple[str, str]]:
    progress.advance()
    path, answer = answer_in(extracts)
    return names[path], (path, answer.model_dump_json())


def _bag_extracts(
    bag: tuple[str, Iterable[tuple[str, str]]], features: dict[str, Features], model: ModelInfo
) -> tfma.Extracts:
    name, tiles = bag
    answer = diagnosed(((path, Answer.model_validate_json(own)) for path, own in tiles), model)
    texts = {"flags": " ".join(answer.flags), "deciding": answer.deciding}
    return {
        tfma.FEATURES_KEY: _arrays(features[name]),
        tfma.LABELS_KEY: np.array([model.classes.index(features[name]["label"])]),
        tfma.PREDICTIONS_KEY: {"probabilities": np.array(answer.probabilities), **_arrays(texts)},
    }


def _arrays(values: Features) -> dict[str, np.ndarray]:
    return {
        name: np.array([value.encode()], object) if isinstance(value, str) else np.array([value])
        for name, value in values.items()
    }
