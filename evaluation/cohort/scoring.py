"""Asks a model about each image of a cohort. Only the answers are kept, never the pixels."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from histoline.common import progress
from histoline.common.errors import InputError
from histoline.common.spreading.seam import Spread, in_shards, in_turn
from histoline.datasets.bags import as_scored, unit_of
from histoline.datasets.ingestion import require_readable
from histoline.datasets.inspection import encoded_for_model, map_reading
from histoline.datasets.inventory import ImageRecord, Inventory, LeftOut
from histoline.evaluation.diagnoses import Answer, as_answered
from histoline.evaluation.results import Evaluation, evaluate_predictions
from histoline.evaluation.slices import Slicing
from histoline.model.answers import Prediction
from histoline.model.export.info import ModelInfo
from histoline.model.shift import ShiftTally

if TYPE_CHECKING:
    from histoline.model.predictor import Predictor


def ask_about(
    model: "Predictor",
    cohort: Inventory,
    tally: ShiftTally,
    spread: Spread = in_turn,
    *,
    skip_refused: bool,
) -> tuple[Inventory, dict[str, Prediction]]:
    """The cohort without the images that the model refuses, and the others' answers by path."""
    refused, answers = list[LeftOut](), {}
    progress.expect(len(cohort.images), "images")
    results = in_shards(spread, functools.partial(_ask_shard, model), cohort.images)
    for image, result in zip(cohort.images, results, strict=True):
        if isinstance(result, str):
            refused.append(LeftOut(path=image.path, reason=result))
        else:
            answers[image.path] = result.tallied(tally, image.group_key)
    if not answers:
        raise InputError.listing("The model refused every image:", list(map(str, refused)))
    if not skip_refused:
        require_readable(refused)
    answered = [image for image in cohort.images if image.path in answers]
    update = {"images": answered, "left_out": cohort.left_out + refused}
    return cohort.model_copy(update=update), answers


def _ask_shard(model: "Predictor", images: Sequence[ImageRecord]) -> list[Prediction | str]:
    """Each one's answer, or why it was refused."""
    results: list[Prediction | str] = []
    encoded = map_reading(encoded_for_model, images)
    for prediction in model.iter_predict(encoded, on_error=lambda e: results.append(str(e))):
        results.append(prediction)
        progress.advance()
    return results


def score_answers(
    cohort: Inventory,
    predictions: dict[str, Prediction],
    model: ModelInfo,
    positive: str | None,
    slicings: list[Slicing],
) -> Evaluation:
    answers = {path: Answer.of(each, model.classes) for path, each in predictions.items()}
    answers = as_answered(answers, cohort.images, cohort.label_level == "group", model)
    scored, rows = as_scored(cohort).images, {p: each.probabilities for p, each in answers.items()}
    point = model.operating_point
    results = evaluate_predictions(scored, rows, model.classes, positive, slicings, point)
    results.unit = unit_of(cohort)
    return (
        results.with_flags(answers).with_uncertainty(scored).with_patients(scored, model, answers)
    )
