"""What a run comes to, in a terminal or a pod's log."""

from histoline.common.display import Display
from histoline.common.wording import compared, counted, span
from histoline.evaluation.report.metrics import Metrics


def show_verdict(metrics: Metrics, display: Display) -> None:
    summary = metrics.summary
    assert summary  # This release has just written it.
    display.say()
    if metrics.blessed:
        served = "pushed" if metrics.pushed else "already served"
        display.say(f"Blessed, and {served} as version {metrics.version}.", "bold green")
    else:
        display.say("Not blessed. Nothing was pushed.", "bold red")
    display.say(f"Can it be shipped? {summary.answer}")
    for reason in summary.reasons:
        for cause in reason.causes:
            display.say(f"  {cause}", "yellow" if metrics.blessed else "red")
        display.say(f"    Next: {reason.next_step}")
    _show_figures(metrics, display)
    display.say(f"Weakest class: {summary.weakest_class}.")
    for spot in summary.weakest_slices[:1]:
        display.say(f"Weakest slice: {spot}.")
    display.say(metrics.protocol_note, None if metrics.protocol == "group" else "yellow")
    for note in metrics.verdict.notes:
        display.say(note, "yellow")
    for purpose, command in summary.commands.items():
        display.say(f"{purpose}: {command}", "dim")


def _show_figures(metrics: Metrics, display: Display) -> None:
    overall, patients = metrics.overall, metrics.patient_level
    figure, floor = compared(overall.balanced_accuracy, metrics.verdict.floor)
    tested = counted(overall.count, f"{'synthetic ' * metrics.synthetic}test image")
    display.say(
        f"On {tested}: balanced accuracy {figure} "
        f"(95% interval {span(overall.intervals.balanced_accuracy)}, floor {floor}), "
        f"accuracy {overall.accuracy:.1%}"
        + (f", at patient level {patients.accuracy:.1%}." if patients else ".")
    )
    if fast := metrics.fast:
        display.say(
            f"The fast signature: balanced accuracy {fast.overall.balanced_accuracy:.1%}, "
            f"with {fast.deferred:.0%} of the images deferred to the whole ensemble."
        )
