"""ServingCheck: loads a blessed model as TF Serving does, and calls every signature."""

from tfx.v1.types.standard_artifacts import (
    Examples,
    InfraBlessing,
    Model,
    ModelBlessing,
    ModelEvaluation,
)

from histoline.common import progress
from histoline.components.artifacts import InventoryArtifact, is_blessed, load
from histoline.components.private_tfx import saved_model_in
from histoline.components.step import InputArtifact, OutputArtifact, step
from histoline.datasets.bags import bags_of
from histoline.datasets.inventory import Inventory
from histoline.datasets.records import read_split
from histoline.evaluation.results import Evaluation
from histoline.serving.checking import check_diagnosing, check_serving


@step()
def ServingCheck(
    model: InputArtifact[Model],
    examples: InputArtifact[Examples],
    inventory: InputArtifact[InventoryArtifact],
    evaluation: InputArtifact[ModelEvaluation],
    model_blessing: InputArtifact[ModelBlessing],
    blessing: OutputArtifact[InfraBlessing],
) -> None:
    blessed = is_blessed(model_blessing)
    results, samples = load(Evaluation, evaluation), read_split(examples.uri, "test")
    if blessed and results.deciding:
        bags = bags_of(load(Inventory, inventory).split("test"))
        smallest = min(bags, key=lambda name: len(bags[name]))
        paths = {tile.path for tile in bags[smallest]}
        tiles = (each.encoded() for each in samples if each.path in paths)
        check_diagnosing(saved_model_in(model), tiles, results.probabilities[smallest])
    elif blessed:
        image = next(samples)
        whole, fast = (
            each.probabilities[image.path] for each in (results, results.fast or results)
        )
        check_serving(saved_model_in(model), image.encoded(), whole, fast)
    blessing.set_int_custom_property("blessed", int(blessed))
    progress.summarise("every signature answers as evaluated" if blessed else "skipped")
