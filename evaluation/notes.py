"""What a verdict says besides its failures. None of it blocks a push."""

from collections.abc import Iterator
from statistics import fmean

from histoline.common.wording import compared, counted
from histoline.datasets.cells import FORMER_LABEL, NO_FORMER_LABEL
from histoline.datasets.inventory import Inventory
from histoline.evaluation.baseline import Baseline
from histoline.evaluation.regression import Comparison
from histoline.evaluation.results import Evaluation
from histoline.settings.evaluation import GateSettings


def excused_drops(comparisons: list[Comparison], settings: GateSettings) -> Iterator[str]:
    drops = [
        f"{each.slice} ({' to '.join(compared(each.served, each.candidate))})"
        for each in comparisons
        if each.served - each.candidate > settings.max_drop and not each.is_regression
    ]
    if drops:
        yield f"Lower than the served model, but within sampling noise: {', '.join(drops)}."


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
        f"A review changed {len(changed):,} of the {counted(len(test), 'test label')}. Correcting "
        f"only a model's mistakes flatters it.{accuracy}"
    )


def positive_class_notes(results: Evaluation) -> Iterator[str]:
    if len(results.classes) == 2 and results.positive_class is None:
        yield (
            "No positive class is set (data.positive_class), so precision, recall, F1 and "
            "specificity are means over both classes."
        )


def coverage_notes(inventory: Inventory, results: Evaluation, baseline: Baseline) -> Iterator[str]:
    if untested := inventory.untested_classes:
        yield f"Not tested, for want of test {results.unit}s: {', '.join(untested)}."
    yield from inventory.notes()
    if count := len(inventory.left_out):
        subject = f"{counted(count, 'image')} {'was' if count == 1 else 'were'}"
        listed = "; ".join(inventory.describe_left_out(3))
        yield f"{subject} left out, as left_out.csv lists: {listed}."
    unfit = "has other classes" if baseline.classes != results.classes else baseline.unfit
    if baseline.version and unfit:
        yield f"Not compared with served version {baseline.version}, which {unfit}."
    yield from positive_class_notes(results)
    total, unseen = len(inventory.split("test")), len(baseline.predicted)
    if not unfit and unseen < total:
        outcome = f"compared on the other {unseen:,} only" if unseen else "not compared"
        yield (
            f"Served version {baseline.version} has seen {total - unseen:,} of the "
            f"{counted(total, f'test {results.unit}')}, or their patients, so the two models were "
            f"{outcome}."
        )
