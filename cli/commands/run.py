"""`histoline run`: checks what it can at once, runs the pipeline, and gives the verdict."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from histoline.cli.model_source import show_damage
from histoline.common.display import Display
from histoline.common.wording import compared, counted, span
from histoline.pipeline.cluster import leading
from histoline.pipeline.new_run import check_run
from histoline.settings.config import Config


@dataclass(frozen=True)
class Outcome:
    blessed: bool
    run_dir: Path


def run_pipeline(data: str, out: Path, config: Config, display: Display) -> Outcome:
    checked = check_run(data, out, config)
    data, workspace, config = checked.data, checked.workspace, checked.config
    show_damage(workspace.serving(config.serving), display)
    with workspace.locked():
        run_dir = checked.make_folder()
        display.log_to(run_dir / "run.log")
        with display.step("Weights") as line:
            from histoline.pipeline.member_checks import check_members

            check_members(config, checked.rows)
            line.summary = ", ".join(config.model.members)
        with display.step("Loading TFX"):
            from histoline.pipeline.graph import build_pipeline
            from histoline.pipeline.local_runner import run_locally

            pipeline = build_pipeline(data, workspace, config, run_dir)
        with leading():
            run_locally(pipeline, run_dir, display)
        workspace.mark_latest(run_dir)
    metrics = json.loads((run_dir / "metrics.json").read_bytes())
    show_verdict(metrics, display)
    display.say(f"Report: {out / 'runs' / run_dir.name / 'report.html'}")
    return Outcome(metrics["blessed"], run_dir)


def show_verdict(metrics: dict[str, Any], display: Display) -> None:
    from histoline.evaluation.report.summary import Summary  # It loads TFX.

    summary = Summary.model_validate(metrics["summary"])
    display.say()
    if metrics["blessed"]:
        served = "pushed" if metrics["pushed"] else "already served"
        display.say(f"Blessed, and {served} as version {metrics['version']}.", "bold green")
    else:
        display.say("Not blessed. Nothing was pushed.", "bold red")
    display.say(f"Can it be shipped? {summary.answer}")
    for reason in summary.reasons:
        for cause in reason.causes:
            display.say(f"  {cause}", "yellow" if metrics["blessed"] else "red")
        display.say(f"    Next: {reason.next_step}")
    _show_figures(metrics, display)
    display.say(f"Weakest class: {summary.weakest_class}.")
    for spot in summary.weakest_slices[:1]:
        display.say(f"Weakest slice: {spot}.")
    display.say(metrics["protocol_note"], None if metrics["protocol"] == "group" else "yellow")
    for note in metrics["verdict"]["notes"]:
        display.say(note, "yellow")
    for purpose, command in summary.commands.items():
        display.say(f"{purpose}: {command}", "dim")


def _show_figures(metrics: dict[str, Any], display: Display) -> None:
    overall, patients = metrics["overall"], metrics["patient_level"]
    figure, floor = compared(overall["balanced_accuracy"], metrics["verdict"]["floor"])
    tested = counted(overall["count"], f"{'synthetic ' * metrics['synthetic']}test image")
    display.say(
        f"On {tested}: balanced accuracy {figure} "
        f"(95% interval {span(overall['intervals']['balanced_accuracy'])}, floor {floor}), "
        f"accuracy {overall['accuracy']:.1%}"
        + (f", at patient level {patients['accuracy']:.1%}." if patients else ".")
    )
    if fast := metrics["fast"]:
        display.say(
            f"The fast signature: balanced accuracy {fast['overall']['balanced_accuracy']:.1%}, "
            f"with {fast['deferred']:.0%} of the images deferred to the whole ensemble."
        )
