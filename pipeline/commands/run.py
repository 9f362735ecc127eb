"""`histoline run`: checks what it can at once, runs the pipeline, and gives the verdict."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from histoline.pipeline.cluster import leading
from histoline.pipeline.config import Config
from histoline.pipeline.display import Display
from histoline.pipeline.model_source import show_damage
from histoline.pipeline.starting import check_run


@dataclass(frozen=True)
class Outcome:
    blessed: bool
    run_dir: Path


def run_pipeline(data: str, out: Path, config: Config, display: Display) -> Outcome:
    checked = check_run(data, out, config)
    data, workspace, config = checked.data, checked.workspace, checked.config
    show_damage(config.serving.base(workspace), display)
    with workspace.locked():
        run_dir = checked.make_folder()
        display.log_to(run_dir / "run.log")
        with display.step("Weights") as line:
            from histoline.pipeline.readiness import check_members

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
    overall, verdict = metrics["overall"], metrics["verdict"]
    display.say()
    if metrics["blessed"]:
        served = "pushed" if metrics["pushed"] else "already served"
        display.say(f"Blessed, and {served} as version {metrics['version']}.", "bold green")
    else:
        display.say("Not blessed. Nothing was pushed.", "bold red")
        for failure in verdict["failures"]:
            display.say(f"  {failure['message']}", "red")
    low, high = overall["intervals"]["balanced_accuracy"]
    patients = metrics["patient_level"]
    display.say(
        f"On {overall['count']:,} {'synthetic ' if metrics['synthetic'] else ''}test images: "
        f"balanced accuracy {overall['balanced_accuracy']:.1%} "
        f"(95% interval {low:.0%} to {high:.0%}, floor {verdict['floor']:.1%}), "
        f"accuracy {overall['accuracy']:.1%}"
        + (f", at patient level {patients['accuracy']:.1%}." if patients else ".")
    )
    if fast := metrics["fast"]:
        display.say(
            f"The fast signature: balanced accuracy {fast['overall']['balanced_accuracy']:.1%}, "
            f"with {fast['deferred']:.0%} of the images deferred to the whole ensemble."
        )
    display.say(metrics["protocol_note"], None if metrics["protocol"] == "group" else "yellow")
    for note in verdict["notes"]:
        display.say(note, "yellow")
