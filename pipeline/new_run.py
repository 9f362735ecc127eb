"""Begins a run, under any runner: the quick checks, then its folder."""

from dataclasses import dataclass
from pathlib import Path

from histoline.common.locations import absolute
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
    check_apart(workspace, data, config)
    images = survey_for(data, config, workspace).images
    config = check_against_data(config, images)
    check_against_workspace(config, images, workspace)
    return CheckedRun(data, workspace, config, estimated_rows(config, images))
