"""What a verdict says besides its failures. None of it blocks a push."""

from collections.abc import Iterator
from statistics import fmean

from histoline.components.data.inventory import Inventory
from histoline.components.evaluation.baseline import Baseline
from histoline.components.evaluation.regression import Comparison
from histoline.components.evaluation.results import Evaluation
from histoline.components.evaluation.slices import OVERALL
from histoline.components.settings import GateSettings
from histoline.serving.spreadsheet import FORMER_LABEL, NO_FORMER_LABEL

FEWEST_TEST_PATIENTS, FEWEST_TEST_IMAGES = 10, 30
WIDEST_USEFUL_INTERVAL = 0.3


def excused_drops(comparisons: list[Comparison], settings: GateSettings) -> Iterator[str]:
    drops = [
        f"{each.slice} ({each.served:.1%} to {each.candidate:.1%})"
        for each in comparisons
        if each.served - each.candidate > settings.max_drop and not each.is_regression
    ]
    if drops:
        yield f"Lower than the served model, but within sampling noise: {', '.join(drops)}."


def small_test_notes(inventory: Inventory, results: Evaluation) -> Iterator[str]:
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


def review_notes(inventory: Inventory, results: Evaluation) -> Iterator[str]:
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


def coverage_notes(inventory: Inventory, results: Evaluation, baseline: Baseline) -> Iterator[str]:
    if untested := inventory.untested_classes:
        yield f"Not tested, for want of test images: {', '.join(untested)}."
    yield from inventory.notes()
    if inventory.left_out:
        yield f"Left out, as left_out.csv lists: {'; '.join(inventory.describe_left_out(3))}."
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
