"""Explainer: the report's heatmaps, and how faithful the model's heatmaps are."""

from pydantic import BaseModel
from tfx.types.standard_artifacts import Examples, Model, ModelEvaluation

from histoline.components.annotations import InputArtifact, OutputArtifact
from histoline.components.artifacts import Findings, load, save, saved_model_in
from histoline.components.data.inventory import ImageRecord, Inventory
from histoline.components.data.records import read_split
from histoline.components.evaluation.results import Evaluation
from histoline.components.report.faithfulness import Faithfulness, measure_faithfulness, sample_of
from histoline.components.step import step
from histoline.imaging import progress
from histoline.imaging.overlay import base64_jpeg, overlay
from histoline.serving.answers import FLAGS, Explanation
from histoline.serving.client import LocalModel

CASES_OF_EACH_KIND = 12
THUMBNAIL_SIZE = (480, 480)


class Case(BaseModel):
    image: ImageRecord
    predicted: str
    confidence: float
    thumbnail: str  # JPEG, in base 64.
    overlay: str
    notes: list[str]


class Gallery(BaseModel):
    cases: list[Case]
    faithfulness: Faithfulness


@step()
def Explainer(
    model: InputArtifact[Model],
    examples: InputArtifact[Examples],
    inventory: InputArtifact[Findings],
    evaluation: InputArtifact[ModelEvaluation],
    gallery: OutputArtifact[Findings],
) -> None:
    results, test = load(Evaluation, evaluation), load(Inventory, inventory).split("test")
    explainer = LocalModel(saved_model_in(model))
    chosen, sampled = choose_cases(test, results), sample_of(test, explainer.info().input_size)
    paths = {image.path for image in chosen + sampled}
    encoded = {i.path: i.encoded() for i in read_split(examples, "test") if i.path in paths}
    progress.expect(len(chosen) + len(sampled), "heatmaps")
    explanations = explainer.iter_explain(encoded[image.path] for image in chosen)
    cases = [_case(*each, results) for each in zip(chosen, explanations, strict=True)]
    faithfulness = measure_faithfulness(explainer, [encoded[image.path] for image in sampled])
    save(Gallery(cases=cases, faithfulness=faithfulness), gallery)
    progress.summarise(f"{len(cases)} heatmaps; faithfulness {faithfulness.score:+.2f}")


def choose_cases(images: list[ImageRecord], results: Evaluation) -> list[ImageRecord]:
    ranked = sorted(images, key=results.confidence, reverse=True)
    mistakes = [image for image in ranked if results.predicted(image) != image.label]
    right = {i.label: i for i in reversed(ranked) if results.predicted(i) == i.label}
    return mistakes[:CASES_OF_EACH_KIND] + [right[c] for c in sorted(right)][:CASES_OF_EACH_KIND]


def _case(image: ImageRecord, explanation: Explanation, results: Evaluation) -> Case:
    thumbnail = explanation.image.copy()
    thumbnail.thumbnail(THUMBNAIL_SIZE)
    progress.advance()
    return Case(
        image=image,
        predicted=results.predicted(image),
        confidence=results.confidence(image),
        thumbnail=base64_jpeg(thumbnail),
        overlay=base64_jpeg(overlay(thumbnail, explanation.shown())),
        notes=explanation.map_notes + [FLAGS[flag] for flag in explanation.prediction.flags],
    )
