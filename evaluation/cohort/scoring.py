"""Asks a model about each image of a cohort. Only the answers are kept, never the pixels."""

from collections import deque
from typing import TYPE_CHECKING

from histoline.common import progress
from histoline.common.errors import InputError
from histoline.datasets.bags import as_scored, bags_of, unit_of
from histoline.datasets.ingestion import require_readable
from histoline.datasets.inspection import encoded_for_model, map_images
from histoline.datasets.inventory import Inventory, LeftOut
from histoline.evaluation.diagnoses import Answer, diagnosed
from histoline.evaluation.results import Evaluation, evaluate_predictions
from histoline.evaluation.slices import Slicing
from histoline.model.answers import Prediction
from histoline.model.export.info import ModelInfo
from histoline.model.shift import ShiftTally

if TYPE_CHECKING:
    from histoline.model.predictor import Predictor


def ask_about(
    model: "Predictor", cohort: Inventory, tally: ShiftTally, *, skip_refused: bool
) -> tuple[Inventory, dict[str, Prediction]]:
    """The cohort without the images that the model refuses, and the others' answers by path."""
    pending, refused, answers = deque(cohort.images), list[LeftOut](), {}

    def note(error: InputError) -> None:
        refused.append(LeftOut(path=pending.popleft().path, reason=str(error)))

    progress.expect(len(pending), "images")
    encoded = map_images(encoded_for_model, cohort.images)
    for prediction in model.iter_predict(encoded, on_error=note):
        image = pending.popleft()
        answers[image.path] = prediction.tallied(tally, image.group_key)
        progress.advance()
    if not answers:
        raise InputError.listing("The model refused every image:", list(map(str, refused)))
    if not skip_refused:
        require_readable(refused)
    answered = [image for image in cohort.images if image.path in answers]
    update = {"images": answered, "left_out": cohort.left_out + refused}
    return cohort.model_copy(update=update), answers


def score_answers(
    cohort: Inventory,
    predictions: dict[str, Prediction],
    model: ModelInfo,
    positive: str | None,
    slicings: list[Slicing],
) -> Evaluation:
    answers = {path: Answer.of(each, model.classes) for path, each in predictions.items()}
    if cohort.label_level == "group":
        answers = {
            name: diagnosed(((tile.path, answers[tile.path]) for tile in tiles), model)
            for name, tiles in bags_of(cohort.images).items()
        }
    scored, rows = as_scored(cohort).images, {p: each.probabilities for p, each in answers.items()}
    point = model.operating_point
    results = evaluate_predictions(scored, rows, model.classes, positive, slicings, point)
    results.unit = unit_of(cohort)
    results.flags = {path: each.flags for path, each in answers.items() if each.flags}
    results.deciding = {name: each.deciding for name, each in answers.items() if each.deciding}
    return results.with_uncertainty(scored).with_patients(scored, model, answers)
