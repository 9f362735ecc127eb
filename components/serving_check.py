"""ServingCheck: loads a blessed model as TF Serving does, and calls every signature."""

from tfx.v1.types.standard_artifacts import (
    Examples,
    InfraBlessing,
    Model,
    ModelBlessing,
    ModelEvaluation,
)

from histoline.common import progress
from histoline.components.artifacts import is_blessed, load
from histoline.components.private_tfx import saved_model_in
from histoline.components.step import InputArtifact, OutputArtifact, step
from histoline.datasets.records import read_split
from histoline.evaluation.results import Evaluation
from histoline.serving.checking import check_serving


@step()
def ServingCheck(
    model: InputArtifact[Model],
    examples: InputArtifact[Examples],
    evaluation: InputArtifact[ModelEvaluation],
    model_blessing: InputArtifact[ModelBlessing],
    blessing: OutputArtifact[InfraBlessing],
) -> None:
    blessed = is_blessed(model_blessing)
    if blessed:
        image = next(read_split(examples.uri, "test"))
        results = load(Evaluation, evaluation)
        whole, fast = (
            each.probabilities[image.path] for each in (results, results.fast or results)
        )
        check_serving(saved_model_in(model), image.encoded(), whole, fast)
    blessing.set_int_custom_property("blessed", int(blessed))
    progress.summarise("every signature answers as evaluated" if blessed else "skipped")
