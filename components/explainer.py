"""Explainer: the report's heatmaps, from the exported model."""

from tfx.v1.types.standard_artifacts import Examples, Model, ModelEvaluation

from histoline.common import progress
from histoline.common.wording import counted
from histoline.components.artifacts import GalleryArtifact, InventoryArtifact, load, save
from histoline.components.private_tfx import saved_model_in
from histoline.components.step import InputArtifact, OutputArtifact, step
from histoline.datasets.bags import as_scored
from histoline.datasets.inventory import Inventory
from histoline.datasets.records import read_split
from histoline.evaluation.report.gallery import draw_gallery
from histoline.evaluation.results import Evaluation
from histoline.serving.held import held_model


@step()
def Explainer(
    model: InputArtifact[Model],
    examples: InputArtifact[Examples],
    inventory: InputArtifact[InventoryArtifact],
    evaluation: InputArtifact[ModelEvaluation],
    gallery: OutputArtifact[GalleryArtifact],
) -> None:
    results, test = (
        load(Evaluation, evaluation),
        as_scored(load(Inventory, inventory)).split("test"),
    )
    samples = read_split(examples.uri, "test")
    save(drawn := draw_gallery(held_model(saved_model_in(model)), test, samples, results), gallery)
    score = drawn.faithfulness.score
    progress.summarise(f"{counted(len(drawn.cases), 'heatmap')}; faithfulness {score:+.2f}")
