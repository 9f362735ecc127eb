"""Decides whether a model is blessed, and says why."""

from collections.abc import Iterator
from statistics import fmean

from pydantic import BaseModel

from histoline.components.data.inventory import Inventory
from histoline.components.evaluation.baseline import Baseline
from histoline.components.evaluation.classes import class_change
from histoline.components.evaluation.floors import Floor, overall_floor, slice_floors
from histoline.components.evaluation.regression import Comparison, compare
from histoline.components.evaluation.results import Evaluation
from histoline.components.evaluation.slices import OVERALL, images_by_slice
from histoline.components.settings import GateSettings
from histoline.serving.spreadsheet import FORMER_LABEL, NO_FORMER_LABEL

FEWEST_TEST_PATIENTS, FEWEST_TEST_IMAGES = 10, 30
WIDEST_USEFUL_INTERVAL = 0.3


class Failure(BaseModel):
    slice: str
    metric: str
    value: float | None = None
    threshold: float | None = None
    message: str


class Verdict(BaseModel):
    floor: float
    failures: list[Failure]
    notes: list[str]
    untested_classes: list[str]
    test_too_small: bool
    baseline_version: str | None
    withdrawn_version: str | None = None
    comparisons: list[Comparison]

    @property
    def blessed(self) -> bool:
        return not self.failures


def judge(
    inventory: Inventory, evaluation: Evaluation, baseline: Baseline, settings: GateSettings
) -> Verdict:
    test = inventory.split("test")
    tested = {image.label for image in test}
    floor = overall_floor(settings, len(tested))
    floors = [Floor(OVERALL, "balanced_accuracy", floor), *slice_floors(settings, inventory.images)]
    comparisons = compare(
        images_by_slice([i for i in test if i.path in baseline.predicted], evaluation.slicings),
        baseline.predicted,
        {image.path: evaluation.predicted(image) for image in test},
        settings,
    )
    too_small = list(_too_small(inventory, evaluation))
    return Verdict(
        floor=floor,
        failures=[
            *_withdrawn(baseline, settings),
            *_below_floors(evaluation, floors),
            *_unjudgeable(evaluation, tested, baseline, settings),
            *(_regression(each, baseline) for each in comparisons if each.is_regression),
        ],
        notes=[
            *too_small,
            *_reviewed(inventory, evaluation),
            *_notes(inventory, evaluation, baseline),
            *_excused(comparisons, settings),
        ],
        untested_classes=inventory.untested_classes,
        test_too_small=bool(too_small),
        baseline_version=baseline.version,
        withdrawn_version=baseline.withdrawn,
        comparisons=comparisons,
    )


def _withdrawn(baseline: Baseline, settings: GateSettings) -> Iterator[Failure]:
    if baseline.withdrawn and not settings.accept_withdrawn:
        message = (
            f"Version {baseline.withdrawn} had the same images and settings, and was rolled back. "
            "To push this model all the same, pass --set gate.accept_withdrawn=true."
        )
        yield Failure(slice=OVERALL, metric="withdrawn", message=message)


def _below_floors(results: Evaluation, floors: list[Floor]) -> Iterator[Failure]:
    for floor in floors:
        scores = results.slices.get(floor.slice)
        value = None if scores is None else scores.balanced_accuracy
        if value is None or value < floor.least - 1e-9:
            found = "is untested, so it cannot meet" if value is None else f"{value:.1%} is below"
            metric = floor.metric.replace("_", " ")
            yield Failure(
                slice=floor.slice,
                metric=floor.metric,
                value=value,
                threshold=floor.least,
                message=f"{floor.slice}: {metric} {found} the floor of {floor.least:.1%}",
            )


def _unjudgeable(
    results: Evaluation, tested: set[str], baseline: Baseline, settings: GateSettings
) -> Iterator[Failure]:
    if len(tested) < 2:
        message = (
            f"{OVERALL}: the test split holds one class only ({min(tested)}), so a model that "
            "always gives that answer would pass. Two classes must be tested."
        )
        yield Failure(slice=OVERALL, metric="tested_classes", value=1, threshold=2, message=message)
    change = baseline.version and class_change(baseline.version, baseline.classes, results.classes)
    if change and not settings.accept_new_classes:
        yield Failure(slice=OVERALL, metric="classes", message=change)


def _regression(comparison: Comparison, baseline: Baseline) -> Failure:
    threshold = comparison.served - comparison.allowed_drop
    return Failure(
        slice=comparison.slice,
        metric="balanced_accuracy",
        value=comparison.candidate,
        threshold=threshold,
        message=(
            f"{comparison.slice}: balanced accuracy {comparison.candidate:.1%} is below the "
            f"threshold of {threshold:.1%}; served version {baseline.version} has "
            f"{comparison.served:.1%} on the same {comparison.count:,} images"
        ),
    )


def _excused(comparisons: list[Comparison], settings: GateSettings) -> Iterator[str]:
    drops = [
        f"{each.slice} ({each.served:.1%} to {each.candidate:.1%})"
        for each in comparisons
        if each.served - each.candidate > settings.max_drop and not each.is_regression
    ]
    if drops:
        yield f"Lower than the served model, but within sampling noise: {', '.join(drops)}."


def _too_small(inventory: Inventory, results: Evaluation) -> Iterator[str]:
    test, spread = inventory.split("test"), results.intervals[OVERALL]
    low, high = spread.balanced_accuracy
    if spread.patients < FEWEST_TEST_PATIENTS and any(image.group for image in test):
        reason = f"it holds only {spread.patients} of the patients or slides"
    elif len(test) < FEWEST_TEST_IMAGES:
        reason = f"it has {len(test)} images"
    elif high - low > WIDEST_USEFUL_INTERVAL:
        reason = f"balanced accuracy could be anywhere from {low:.0%} to {high:.0%}"
    else:
        return
    yield f"The test set is too small to conclude how the model does on new patients: {reason}."


def _reviewed(inventory: Inventory, results: Evaluation) -> Iterator[str]:
    """Reviewers mostly see the mistakes, so the labels that they change mostly favour the model."""
    test, changed = inventory.split("test"), inventory.relabelled("test")
    if not changed:
        return
    former = {image.path: image.columns[FORMER_LABEL] for image in changed}
    before = [
        results.predicted(image).casefold() == label.casefold()
        for image in test
        if (label := former.get(image.path, image.label)) != NO_FORMER_LABEL
    ]
    accuracy = f" Under the labels as they were, accuracy is {fmean(before):.1%}." if before else ""
    yield (
        f"A review changed {len(changed):,} of the {len(test):,} test labels. Correcting only a "
        f"model's mistakes flatters it.{accuracy}"
    )


def _notes(inventory: Inventory, results: Evaluation, baseline: Baseline) -> Iterator[str]:
    if untested := inventory.untested_classes:
        yield f"Not tested, for want of test images: {', '.join(untested)}."
    if inventory.left_out:
        yield f"{len(inventory.left_out):,} images were left out; left_out.csv says why."
    if baseline.version and baseline.classes != results.classes:
        yield f"Not compared with served version {baseline.version}, which has other classes."
    if len(results.classes) == 2 and results.positive_class is None:
        yield (
            "No positive class is set (data.positive_class), so precision, recall, F1 and "
            "specificity are means over both classes."
        )
    total, unseen = len(inventory.split("test")), len(baseline.predicted)
    if baseline.classes == results.classes and unseen < total:
        outcome = f"compared on the other {unseen:,} only" if unseen else "not compared"
        yield (
            f"Served version {baseline.version} has seen {total - unseen:,} of the {total:,} test "
            f"images, or their patients, so the two models were {outcome}."
        )
