"""Loads a model as TF Serving does, and calls every signature.

A failure here is a fault in the export, so it stops the run.
"""

import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from histoline.model.export.tensors import Arrays, strings
from histoline.model.export.warmup import bag_inputs, sample_inputs
from histoline.model.predictor import IMAGES_PER_REQUEST
from histoline.serving.held import held_model
from histoline.serving.session import ModelSession


def check_serving(saved_model: Path, image: bytes, whole: list[float], fast: list[float]) -> None:
    _check_images(held_model(saved_model).session, image, whole, fast)


def check_diagnosing(saved_model: Path, tiles: Iterable[bytes], evaluated: list[float]) -> None:
    """For a model that learned from diagnoses, with one bag's tiles and its probabilities."""
    session, votes = held_model(saved_model).session, []
    for batch in itertools.batched(tiles, IMAGES_PER_REQUEST):
        outputs = session.call("serving_default", {"image_bytes": strings(batch)})
        votes.append(outputs["vote"])
    _check(session, "bag", bag_inputs(np.concatenate(votes)), evaluated)
    last = outputs["probabilities"][-1]
    _check_images(session, batch[-1], last, last)


def _check_images(session: ModelSession, image: bytes, whole: ArrayLike, fast: ArrayLike) -> None:
    session.restore()
    session.warm_up(session.signatures)
    for signature, definition in session.signatures.items():
        # Names with underscores are TensorFlow's own initialisers.
        if signature != "bag" and not signature.startswith("__"):
            inputs = sample_inputs(image, definition.inputs)
            _check(session, signature, inputs, fast if signature == "fast" else whole)


def _check(session: ModelSession, signature: str, inputs: Arrays, evaluated: ArrayLike) -> None:
    outputs = session.call(signature, inputs)
    for name, values in outputs.items():
        if len(values) != 1 or (values.dtype.kind == "f" and not np.isfinite(values).all()):
            raise RuntimeError(f"{signature} returned an unusable {name}")
    # Rounding differs between batches, and can send a tree down another branch.
    if signature != "model_info" and not np.allclose(
        outputs["probabilities"][0], evaluated, atol=0.02
    ):
        raise RuntimeError(f"{signature} does not give the probabilities that were evaluated")
