"""ServingCheck: loads a blessed model as TF Serving does, and calls every signature."""

from pathlib import Path

import numpy as np
from tfx.components.util.model_utils import is_model_blessed
from tfx.types.standard_artifacts import (
    Examples,
    InfraBlessing,
    Model,
    ModelBlessing,
    ModelEvaluation,
)

from histoline.common import progress
from histoline.components.annotations import InputArtifact, OutputArtifact
from histoline.components.artifacts import load, saved_model_in
from histoline.components.step import step
from histoline.datasets.records import read_split
from histoline.evaluation.results import Evaluation
from histoline.model.export.warmup import inputs_by_signature
from histoline.serving.session import ModelSession


@step()
def ServingCheck(
    model: InputArtifact[Model],
    examples: InputArtifact[Examples],
    evaluation: InputArtifact[ModelEvaluation],
    model_blessing: InputArtifact[ModelBlessing],
    blessing: OutputArtifact[InfraBlessing],
) -> None:
    blessed = is_model_blessed(model_blessing)
    if blessed:
        image = next(read_split(examples, "test"))
        results = load(Evaluation, evaluation)
        whole, fast = (
            each.probabilities[image.path] for each in (results, results.fast or results)
        )
        check_serving(saved_model_in(model), image.encoded(), whole, fast)
    blessing.set_int_custom_property("blessed", int(blessed))
    progress.summarise("every signature answers as evaluated" if blessed else "skipped")


def check_serving(saved_model: Path, image: bytes, whole: list[float], fast: list[float]) -> None:
    """A failure here is a fault in the export, so it stops the run."""
    session = ModelSession(saved_model)
    session.warm_up()
    requests = inputs_by_signature(image)
    for signature in session.signatures:
        if signature.startswith("__"):  # TensorFlow's own initialiser.
            continue
        outputs = session.call(signature, requests[signature])
        for name, values in outputs.items():
            if len(values) != 1 or (values.dtype.kind == "f" and not np.isfinite(values).all()):
                raise RuntimeError(f"{signature} returned an unusable {name}")
        evaluated = fast if signature == "fast" else whole
        # Rounding differs between batches, and can send a tree down another branch.
        if signature != "model_info" and not np.allclose(
            outputs["probabilities"][0], evaluated, atol=0.02
        ):
            raise RuntimeError(f"{signature} does not give the probabilities that were evaluated")
