"""Decides whether a model is blessed, and says why."""

from collections import Counter
from collections.abc import Iterator

from pydantic import BaseModel

from histoline.common.wording import SAME_WITHIN, compared, counted
from histoline.datasets.inventory import COLUMN_PREFIX, ImageRecord, Inventory, find_class
from histoline.evaluation.baseline import Baseline
from histoline.evaluation.classes import FOR_ANOTHER_KIND, FOR_NEW_CLASSES, class_change
from histoline.evaluation.confounding import Confounding, find_confounding
from histoline.evaluation.floors import Floor, overall_floor, slice_floors
from histoline.evaluation.notes import coverage_notes, excused_drops, review_notes
from histoline.evaluation.regression import Comparison, Predicted, compare
from histoline.evaluation.remedies import (
    FOR_FAST,
    FOR_ONE_CLASS,
    FOR_WITHDRAWN,
    for_a_missed_class,
    for_floor,
    for_regressions,
)
from histoline.evaluation.results import Evaluation
from histoline.evaluation.slices import OVERALL, images_by_slice, slice_name
from histoline.evaluation.uncertainty import too_small_note
from histoline.settings.evaluation import GateSettings

# With fewer test images, a model that knows a class may yet never give it.
FEWEST_TO_MISS_A_CLASS = 10


class Failure(BaseModel):
    slice: str
    metric: str
    value: float | None = None
    threshold: float | None = None
    message: str  # The cause. Where that alone would puzzle, the next step follows it.
    next_step: str = ""

    @property
    def cause(self) -> str:
        return self.message.removesuffix(self.next_step).rstrip(". ")


class Verdict(BaseModel):
    floor: float
    failures: list[Failure]
    notes: list[str]
    untested_classes: list[str]
    test_too_small: bool
    chosen_on_test: bool = False  # A sweep chose the settings on some of the test patients.
    confounding: list[Confounding] = []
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
    floors = [Floor(OVERALL, "balanced_accuracy", floor, "gate.min_balanced_accuracy")]
    floors += slice_floors(settings, inventory.images)
    comparisons = _against(baseline.predicted, evaluation, test, settings)
    failures = [
        *_withdrawn(baseline, settings),
        *_below_floors(evaluation, floors),
        *_never_predicted(evaluation, test, settings),
        *_unjudgeable(evaluation, tested, baseline, settings),
        *_regressions(comparisons, f"served version {baseline.version}", evaluation.unit),
    ]
    too_small = too_small_note(len(test), evaluation.spread, evaluation.unit)
    confounding = list(find_confounding(inventory.images))
    return Verdict(
        floor=floor,
        failures=failures or list(_fast_failures(evaluation, test, floors, baseline, settings)),
        notes=[
            *filter(None, [too_small]),
            *map(str, confounding),
            *review_notes(inventory, evaluation),
            *coverage_notes(inventory, evaluation, baseline),
            *excused_drops(comparisons, settings),
        ],
        untested_classes=inventory.untested_classes,
        test_too_small=bool(too_small),
        confounding=confounding,
        baseline_version=baseline.version,
        withdrawn_version=baseline.withdrawn,
        comparisons=comparisons,
    )


def _against(
    rival: Predicted, results: Evaluation, test: list[ImageRecord], settings: GateSettings
) -> list[Comparison]:
    """One patient is no sample. In a slice, a rare class's noise could hide another's collapse."""
    slicings = [each for each in results.slicings if each != ("group",)]
    slicings += [(name, "label") for each in slicings for name in each if COLUMN_PREFIX in name]
    by_slice = images_by_slice([image for image in test if image.path in rival], slicings)
    return compare(by_slice, rival, {i.path: results.predicted(i) for i in test}, settings)


def _fast_failures(
    results: Evaluation,
    test: list[ImageRecord],
    floors: list[Floor],
    baseline: Baseline,
    settings: GateSettings,
) -> Iterator[Failure]:
    """`fast` faces the same floors and baseline, and its own ensemble too."""
    if not (fast := results.fast):
        return
    whole = {image.path: results.predicted(image) for image in test}
    rivals = {"the whole ensemble": whole, f"served version {baseline.version}": baseline.predicted}
    failures = [*_below_floors(fast, floors), *_never_predicted(fast, test, settings)]
    for name, rival in rivals.items():
        failures += _regressions(_against(rival, fast, test, settings), name, results.unit)
    for each in failures:
        words = {"message": f"In `fast`, {each.cause}. {FOR_FAST}", "next_step": FOR_FAST}
        yield each.model_copy(update={"metric": f"fast_{each.metric}", **words})


def _withdrawn(baseline: Baseline, settings: GateSettings) -> Iterator[Failure]:
    if baseline.withdrawn and not settings.accept_withdrawn:
        message = (
            f"Version {baseline.withdrawn} had the same images and settings, and was rolled back. "
            f"{FOR_WITHDRAWN}"
        )
        yield Failure(slice=OVERALL, metric="withdrawn", message=message, next_step=FOR_WITHDRAWN)


def _below_floors(results: Evaluation, floors: list[Floor]) -> Iterator[Failure]:
    for floor in floors:
        scores = results.slices.get(floor.slice)
        value = None if scores is None else scores.balanced_accuracy
        if value is None:
            found = f"is untested, so it cannot meet the floor of {floor.least:.1%}. {floor.remedy}"
        elif value < floor.least - SAME_WITHIN:
            found = "{} is below the floor of {}".format(*compared(value, floor.least))
        else:
            continue
        yield Failure(
            slice=floor.slice,
            metric=floor.metric,
            value=value,
            threshold=floor.least,
            message=f"{floor.slice}: {floor.metric.replace('_', ' ')} {found}".strip(),
            next_step=for_floor(floor, floors, results),
        )


def _never_predicted(
    results: Evaluation, test: list[ImageRecord], settings: GateSettings
) -> Iterator[Failure]:
    """Part of the default floor: it yields to a lower one, and to the class's own."""
    counts, given = Counter(image.label for image in test), set(map(results.predicted, test))
    if overall_floor(settings, len(counts)) < overall_floor(GateSettings(), len(counts)):
        return
    floored = {find_class(name, results.classes, "gate.min_recall") for name in settings.min_recall}
    for name in sorted(counts.keys() - given - floored):
        if counts[name] >= FEWEST_TO_MISS_A_CLASS:
            where, step = slice_name({"label": name}), for_a_missed_class(name)
            message = (
                f"{where}: the model never gives this class, though {counts[name]:,} test "
                f"{results.unit}s are of it. {step}"
            )
            yield Failure(slice=where, metric="recall", value=0, message=message, next_step=step)


def _unjudgeable(
    results: Evaluation, tested: set[str], baseline: Baseline, settings: GateSettings
) -> Iterator[Failure]:
    if len(tested) < 2:
        message = (
            f"{OVERALL}: the test split holds one class only ({min(tested)}), so a model that "
            "always gives that answer would pass. Two classes must be tested."
        )
        yield Failure(
            slice=OVERALL,
            metric="tested_classes",
            value=1,
            threshold=2,
            message=message,
            next_step=FOR_ONE_CLASS,
        )
    change = baseline.version and class_change(baseline.version, baseline.classes, results.classes)
    if baseline.unfit and not (change or settings.accept_new_classes):
        message = (
            f"Served version {baseline.version} {baseline.unfit}, so the two models cannot be "
            f"compared. {FOR_ANOTHER_KIND}"
        )
        yield Failure(slice=OVERALL, metric="classes", message=message, next_step=FOR_ANOTHER_KIND)
    if change and not settings.accept_new_classes:
        yield Failure(slice=OVERALL, metric="classes", message=change, next_step=FOR_NEW_CLASSES)


def _regressions(comparisons: list[Comparison], rival: str, unit: str) -> Iterator[Failure]:
    worse = [each for each in comparisons if each.is_regression]
    for each in worse:
        threshold = each.served - each.allowed_drop
        new, least, served = compared(each.candidate, threshold, each.served)
        yield Failure(
            slice=each.slice,
            metric="balanced_accuracy",
            value=each.candidate,
            threshold=threshold,
            message=(
                f"{each.slice}: balanced accuracy {new} is below the threshold of {least}; {rival} "
                f"has {served} on the same {counted(each.count, unit)}"
            ),
            next_step=for_regressions(worse),
        )
