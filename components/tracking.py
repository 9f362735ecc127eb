"""The Reporter's last act, under every runner: the run goes to MLflow, where a server is named."""

import json
import os
import time
import uuid
from pathlib import Path

from pydantic import BaseModel

from histoline.common import progress
from histoline.evaluation.report.metrics import Metrics
from histoline.evaluation.report.series import series_of
from histoline.serving.tracking.entry import Entry
from histoline.serving.tracking.server import Server
from histoline.serving.tracking.tracker import track_run
from histoline.settings.config import Config
from histoline.settings.sections import is_section
from histoline.settings.tracking import TrackingSettings

# They say where the work is done, not what it is, and a runner's options may hold secrets.
UNSENT = {"beam", "dask", "kubeflow", "tracking"}
LONGEST_PARAM = 6000


class Tracking(BaseModel):
    settings: TrackingSettings
    name: str
    serving_dir: str
    params: dict[str, str]

    @classmethod
    def of(cls, config: Config, serving_dir: str) -> "Tracking":
        values: dict[str, object] = {}
        for name, value in config.model_dump(mode="json", exclude=UNSENT).items():
            values |= (
                {f"{name}.{k}": v for k, v in value.items()} if is_section(name) else {name: value}
            )
        params = {key: _text(value)[:LONGEST_PARAM] for key, value in values.items()}
        return cls(
            settings=config.tracking,
            name=config.serving.name,
            serving_dir=serving_dir,
            params=params,
        )

    def track(self, run_dir: Path, metrics: Metrics, export: Path, report: Path) -> None:
        if (server := Server.chosen(self.settings.mlflow)) is None:
            return
        facts = metrics.model_dump(include={"blessed", "pushed", "protocol", "unit", "synthetic"})
        entry = Entry(
            server=server.address,
            name=self.name,
            serving_dir=self.serving_dir,
            key=uuid.uuid4().hex,
            experiment_name=os.environ.get("MLFLOW_EXPERIMENT_NAME") or self.name,
            experiment_id=os.environ.get("MLFLOW_EXPERIMENT_ID") or None,
            started=int(1000 * min(file.stat().st_mtime for file in run_dir.iterdir())),
            ended=int(1000 * time.time()),
            model_id=metrics.model.model_id,
            version=metrics.version,
            export=export,
            report=report.name if self.settings.report else None,
            tags={f"histoline.{name}": _text(value) for name, value in facts.items()},
            params=self.params,
            metrics=series_of(metrics),
        )
        outcome = track_run(server, entry, run_dir)
        progress.summarise(f"MLflow: {outcome.summary or 'incomplete'}")
        for problem in outcome.problems:
            progress.warn(problem)


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
