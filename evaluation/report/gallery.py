"""Explainer: the report's heatmaps, and how faithful the model's heatmaps are."""

import math
from collections import defaultdict

from pydantic import BaseModel
from tfx.types.standard_artifacts import Examples, Model, ModelEvaluation

from histoline.common import progress
from histoline.common.wording import counted
from histoline.components.annotations import InputArtifact, OutputArtifact
from histoline.components.artifacts import Findings, load, save, saved_model_in
from histoline.components.step import step
from histoline.datasets.inventory import ImageRecord, Inventory
from histoline.datasets.records import read_split
from histoline.evaluation.report.faithfulness import Faithfulness, measure_faithfulness, sample_of
from histoline.evaluation.report.weak_spots import recalls
from histoline.evaluation.results import Evaluation
from histoline.imaging.overlay import base64_jpeg, overlay, within
from histoline.model.answers import Explanation
from histoline.serving.client import LocalModel

# The classes share the mistakes that are shown, but each has at least one.
MISTAKES, RIGHT_ANSWERS = 30, 12
OF_A_CLASS = 6, 3  # These fill the page's rows.
# The pictures shrink where there are more cases than that, so that the page stays small.
LARGEST_SIDE, SMALLEST_SIDE = 480, 160


class Case(BaseModel):
    image: ImageRecord
    predicted: str
    confidence: float
    thumbnail: str  # JPEG, in base 64.
    overlay: str
    caption: str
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
    side = _side_for(len(chosen))
    cases = [_case(*each, results, side) for each in zip(chosen, explanations, strict=True)]
    faithfulness = measure_faithfulness(explainer, [encoded[image.path] for image in sampled])
    save(Gallery(cases=cases, faithfulness=faithfulness), gallery)
    progress.summarise(f"{counted(len(cases), 'heatmap')}; faithfulness {faithfulness.score:+.2f}")


def choose_cases(images: list[ImageRecord], results: Evaluation) -> list[ImageRecord]:
    """Each class's most confident mistakes, then right answers. The weakest class comes first."""
    wrong, right = defaultdict[str, list[ImageRecord]](list), dict[str, ImageRecord]()
    for image in sorted(images, key=results.confidence, reverse=True):
        if results.predicted(image) == image.label:
            right.setdefault(image.label, image)
        else:
            wrong[image.label].append(image)
    each = next((count for count in OF_A_CLASS if count * len(wrong) <= MISTAKES), 1)
    classes = recalls(results)
    mistakes = [image for name in classes for image in wrong[name][:each]]
    return mistakes + [right[name] for name in classes if name in right][:RIGHT_ANSWERS]


def _side_for(cases: int) -> int:
    room = min(1, (MISTAKES + RIGHT_ANSWERS) / cases)
    return max(SMALLEST_SIDE, int(LARGEST_SIDE * math.sqrt(room)))


def _case(image: ImageRecord, explanation: Explanation, results: Evaluation, side: int) -> Case:
    thumbnail = within(explanation.image, side)
    progress.advance()
    return Case(
        image=image,
        predicted=results.predicted(image),
        confidence=results.confidence(image),
        thumbnail=base64_jpeg(thumbnail),
        overlay=base64_jpeg(overlay(thumbnail, explanation.shown())),
        caption=explanation.caption(),
        notes=explanation.flag_notes,
    )
