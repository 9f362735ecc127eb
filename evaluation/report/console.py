"""What a run or a cohort comes to, in a terminal or a pod's log."""

from collections.abc import Iterator

from histoline.common.display import Display
from histoline.common.wording import compared, counted, span
from histoline.evaluation.patient_figures import PatientFigures
from histoline.evaluation.report.metrics import CohortMetrics, CohortSummary, Figures, Metrics
from histoline.evaluation.report.summary import Summary
from histoline.evaluation.scores import describe_point


def show_verdict(metrics: Metrics, display: Display) -> None:
    summary = metrics.summary
    assert summary  # This release has just written it.
    display.say()
    if metrics.blessed:
        served = "pushed" if metrics.pushed else "already served"
        colour = "yellow" if summary.reasons else "green"
        display.say(f"Blessed, and {served} as version {metrics.version}.", f"bold {colour}")
    else:
        display.say("Not blessed. Nothing was pushed.", "bold red")
    if gap := summary.gap:
        display.say(f"From validation to {gap.tested_on}:")
        for change in gap.changes:
            display.say(f"  {change}.", "yellow" if change.is_doubt else None)
        display.say(f"  {gap.basis}", "dim")
    display.say(f"Can it be shipped? {summary.answer}")
    for reason in summary.reasons:
        for cause in reason.causes:
            display.say(f"  {cause}", "yellow" if metrics.blessed else "red")
        display.say(f"    Next: {reason.next_step}")
    _show_figures(metrics, metrics.verdict.floor, display)
    if tuning := metrics.training.tuning:
        display.say(tuning.describe(), None if tuning.helped else "yellow")
    if fast := metrics.fast:
        display.say(
            f"The fast signature: balanced accuracy {fast.overall.balanced_accuracy:.1%}, "
            f"with {fast.deferred:.0%} of the images deferred to the whole ensemble."
        )
    _show_weak_spots(summary, display)
    display.say(metrics.protocol_note, None if metrics.protocol == "group" else "yellow")
    for note in metrics.verdict.notes:
        display.say(note, "yellow")
    for purpose, command in summary.commands.items():
        display.say(f"{purpose}: {command}", "dim")


def show_cohort(metrics: CohortMetrics, display: Display) -> None:
    summary, overall = metrics.summary, metrics.overall
    display.say()
    _show_figures(metrics, None, display)
    if summary.own_test_balanced_accuracy is not None:
        display.say(f"In the test of its own run, it had {summary.own_test_balanced_accuracy:.1%}.")
    rates = {"sensitivity": "recall", "specificity": "specificity"}
    if metrics.positive_class and (
        known := [
            f"{title} {figure:.1%} ({span(getattr(overall.intervals, name))})"
            for title, name in rates.items()
            if (figure := getattr(overall, name)) is not None
        ]
    ):
        display.say(f"For {metrics.positive_class}: {', '.join(known)}.")
    _show_weak_spots(summary, display)
    display.say(f"Flagged: {metrics.flags['any'].share:.1%} of the images.")
    display.say(metrics.shift.words, metrics.shift.style)
    display.say(metrics.protocol_note, None if metrics.overlap.patients_checked else "yellow")
    for note in summary.notes:
        display.say(note, "yellow")


def _show_figures(metrics: Figures, floor: float | None, display: Display) -> None:
    overall, patients = metrics.overall, metrics.patient_level
    figure, *least = compared(overall.balanced_accuracy, *([] if floor is None else [floor]))
    within = ", floor ".join([span(overall.intervals.balanced_accuracy), *least])
    tested = counted(overall.count, f"{'synthetic ' * metrics.synthetic}test {metrics.unit}")
    display.say(
        f"On {tested}: balanced accuracy {figure} (95% interval {within}), "
        f"accuracy {overall.accuracy:.1%}"
        + (f", at patient level {patients.accuracy:.1%}." if patients else ".")
    )
    if point := metrics.model.operating_point:
        display.say(describe_point(point, overall))
    if by_patient := metrics.by_patient:
        display.say(" ".join([*_patient_figure(by_patient), by_patient.rule, *by_patient.notes]))


def _patient_figure(patients: PatientFigures) -> Iterator[str]:
    if own := patients.overall:
        yield (
            f"On {counted(own.count, 'patient or slide', 'patients or slides')}: balanced accuracy "
            f"{own.balanced_accuracy:.1%} (95% interval {span(own.intervals.balanced_accuracy)})."
        )


def _show_weak_spots(summary: Summary | CohortSummary, display: Display) -> None:
    display.say(f"Weakest class: {summary.weakest_class}.")
    for spot in summary.weakest_slices[:1]:
        display.say(f"Weakest slice: {spot}.")
