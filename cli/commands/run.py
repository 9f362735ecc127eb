"""`histoline run`: checks what it can at once, runs the pipeline, and gives the verdict."""

from pathlib import Path

from histoline.cli.model_source import show_damage
from histoline.common.display import Display
from histoline.pipeline.new_run import check_run, run_here
from histoline.settings.config import Config


def run_pipeline(data: str, out: Path, config: Config, display: Display) -> tuple[bool, Path]:
    """Whether the model is blessed, and the run's folder."""
    checked = check_run(data, out, config)
    show_damage(checked.workspace.serving(config.serving), display)
    run_dir = run_here(checked, display)
    from histoline.evaluation.report.console import show_verdict  # Slow to import.
    from histoline.evaluation.report.metrics import REPORT_FILE, Metrics

    show_verdict(metrics := Metrics.read(run_dir), display)
    display.say(f"Report: {out / 'runs' / run_dir.name / REPORT_FILE}")
    return metrics.blessed, run_dir
