"""Loads a model as TF Serving does, and calls every signature."""

from pathlib import Path

import numpy as np

from histoline.model.export.warmup import sample_inputs
from histoline.serving.session import ModelSession


def check_serving(saved_model: Path, image: bytes, whole: list[float], fast: list[float]) -> None:
    """A failure here is a fault in the export, so it stops the run."""
    session = ModelSession(saved_model)
    session.warm_up()
    for signature, definition in session.signatures.items():
        if signature.startswith("__"):  # TensorFlow's own initialiser.
            continue
        outputs = session.call(signature, sample_inputs(image, definition.inputs))
        for name, values in outputs.items():
            if len(values) != 1 or (values.dtype.kind == "f" and not np.isfinite(values).all()):
                raise RuntimeError(f"{signature} returned an unusable {name}")
        evaluated = fast if signature == "fast" else whole
        # Rounding differs between batches, and can send a tree down another branch.
        if signature != "model_info" and not np.allclose(
            outputs["probabilities"][0], evaluated, atol=0.02
        ):
            raise RuntimeError(f"{signature} does not give the probabilities that were evaluated")
