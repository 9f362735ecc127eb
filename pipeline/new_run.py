"""A run's quick checks and its folder, under any runner; and the whole of a local run."""

from dataclasses import dataclass
from pathlib import Path

from histoline.common.display import Display
from histoline.common.extras import require_extra
from histoline.common.locations import absolute
from histoline.common.spreading.on_dask import check_cluster
from histoline.pipeline.cluster import leading
from histoline.pipeline.member_checks import check_members, with_commits
from histoline.pipeline.preflight import (
    check_against_data,
    check_against_workspace,
    check_apart,
    estimated_rows,
    survey_for,
)
from histoline.pipeline.workspace import Workspace
from histoline.settings.config import Config


@dataclass(frozen=True)
class CheckedRun:
    data: str
    workspace: Workspace
    config: Config
    rows: int

    def make_folder(self) -> Path:
        folder = self.workspace.new_run()
        (folder / "config.yaml").write_text(self.config.to_yaml(self.data), encoding="utf-8")
        return folder


def check_run(data: str, out: Path, config: Config) -> CheckedRun:
    workspace, data = Workspace(out.resolve()), absolute(data)
    config.beam.check_workers()
    if config.tracking.mlflow:
        require_extra("mlflow")
    check_apart(workspace.root, data, config)
    images = survey_for(data, config, workspace).images
    config = check_against_data(config, images)
    check_against_workspace(config, images, workspace)
    if config.dask.scheduler:
        check_cluster(config.dask.scheduler)
    return CheckedRun(data, workspace, with_commits(config), estimated_rows(config, images))


def run_here(checked: CheckedRun, display: Display) -> Path:
    """Under BeamDagRunner. Returns the run's folder."""
    data, workspace, config = checked.data, checked.workspace, checked.config
    with workspace.locked():
        run_dir = checked.make_folder()
        display.log_to(run_dir / "run.log")
        with display.step("Weights") as line:
            check_members(config, checked.rows)
            from histoline.model.hardware import device_name, idle_gpu

            line.summary = f"{', '.join(config.model.members)}, on {device_name()}"
        if why := idle_gpu():
            display.warn(f"This machine's GPU is not used: {why}.")
        with display.step("Loading TFX"):
            from histoline.pipeline.graph import build_pipeline
            from histoline.pipeline.local_runner import run_locally

            pipeline = build_pipeline(data, workspace, config, run_dir)
        with leading():
            run_locally(pipeline, run_dir, display)
        workspace.mark_latest(run_dir)
    return run_dir
