"""The report's heatmaps, and how faithful the model's heatmaps are."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from pydantic import BaseModel

from histoline.common import progress
from histoline.datasets.inventory import ImageRecord
from histoline.evaluation.report.faithfulness import Faithfulness, measure_faithfulness, sample_of
from histoline.evaluation.report.weak_spots import recalls
from histoline.evaluation.results import Evaluation
from histoline.imaging.overlay import base64_jpeg, overlay, within
from histoline.model.answers import Explanation

if TYPE_CHECKING:
    from histoline.datasets.samples import Sample
    from histoline.model.predictor import Predictor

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


def draw_gallery(
    model: "Predictor", test: list[ImageRecord], samples: Iterable["Sample"], results: Evaluation
) -> Gallery:
    """A bag is shown by the tile that decided it."""
    chosen, sampled = choose_cases(test, results), sample_of(test, model.info().input_size)
    shown = {results.deciding.get(image.path, image.path): image.path for image in chosen + sampled}
    encoded = {shown[sample.path]: sample.encoded() for sample in samples if sample.path in shown}
    progress.expect(len(chosen) + len(sampled), "heatmaps")
    explanations = model.iter_explain(encoded[image.path] for image in chosen)
    side = _side_for(len(chosen))
    return Gallery(
        cases=[_case(*each, results, side) for each in zip(chosen, explanations, strict=True)],
        faithfulness=measure_faithfulness(model, [encoded[image.path] for image in sampled]),
    )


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
