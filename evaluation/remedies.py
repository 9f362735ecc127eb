"""The next step after each kind of refusal. A setting that is named lifts that refusal."""

import json
import math
import shlex

from histoline.common.wording import SAME_WITHIN
from histoline.evaluation.floors import Floor
from histoline.evaluation.regression import Comparison
from histoline.evaluation.results import Evaluation
from histoline.evaluation.slices import OVERALL

FOR_WITHDRAWN = "To push this model all the same, pass --set gate.accept_withdrawn=true."
FOR_FAST = (
    "Raise model.fast_agreement, so that `fast` defers more images to the whole ensemble. "
    "With --set model.fast_agreement=1 it defers them all."
)
FOR_ONE_CLASS = (
    "Add patients of another class until the test split has some (`histoline data inspect` shows "
    "the split), or give a test set of two classes or more as data.test."
)
# The settings that are offered have three decimal places.
STEPS = 1000


def for_floor(floor: Floor, floors: list[Floor], results: Evaluation) -> str:
    if floor.slice not in results.slices:
        return floor.remedy or f"Add test images of {floor.slice}, or remove {floor.setting}."
    if floor.slice == OVERALL and _is_at_chance(results):
        return (
            "The model does no better than chance. Check that the labels are right (`histoline "
            "data inspect` shows how they were read), and that the test images are of the same "
            "kind as the training images. Then add patients."
        )
    # One setting may hold several slices, and `fast` must meet it too.
    lowest = min(
        each.slices[own.slice].balanced_accuracy
        for each in (results, results.fast or results)
        for own in floors
        if own.setting == floor.setting and own.slice in each.slices
    )
    better = (
        "Add patients, correct wrong labels, or try another model, such as --config accurate."
        if floor.slice == OVERALL
        else "Add training patients of the kind that falls short, and check their labels."
    )
    accept = _to_set(floor.setting, math.floor((lowest + SAME_WITHIN / 2) * STEPS) / STEPS)
    return f"{better} Or {accept} if this figure is enough for your use."


def for_a_missed_class(name: str) -> str:
    return f"Train on more of it, or {_to_set(f'gate.min_recall.{name}', 0)} to accept that."


def for_regressions(worse: list[Comparison]) -> str:
    drop = max(each.served - each.candidate for each in worse)
    accept = _to_set("gate.max_drop", min(1, math.ceil((drop - SAME_WITHIN / 2) * STEPS) / STEPS))
    return (
        "The served version stays. Undo the change of settings since its run, or check the images "
        f"and labels that were added. Or {accept} to accept the drop and replace it."
    )


def _is_at_chance(results: Evaluation) -> bool:
    tested = sum(each.recall is not None for each in results.overall.per_class.values())
    return tested > 1 and results.overall.balanced_accuracy <= 1 / tested


def _to_set(key: str, value: float) -> str:
    if "=" in key:  # --set would split it there.
        return f"put `{json.dumps(key, ensure_ascii=False)}: {value:g}` in the --config file"
    return f"pass --set {shlex.quote(f'{key}={value:g}')}"
