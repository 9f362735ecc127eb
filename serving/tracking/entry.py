"""A run's mlflow.json: what is to be sent, and whether it has been."""

import contextlib
from pathlib import Path

from pydantic import BaseModel

from histoline.common.atomic import write_atomically

ENTRY_FILE = "mlflow.json"
VERSION_TAG, MODEL_TAG = "histoline.version", "histoline.model_id"


class Destination(BaseModel):
    server: str  # With no credentials.
    name: str  # The model's.
    serving_dir: str


class Entry(Destination):
    is_sent: bool = False
    key: str  # By which a second try finds what the first one left.
    experiment_name: str
    experiment_id: str | None
    started: int  # In milliseconds.
    ended: int
    model_id: str
    version: str | None
    export: Path  # The Trainer's, for a model that has no version.
    report: str | None
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, list[float]]  # One value, or one for each epoch.

    @classmethod
    def read(cls, run_dir: Path) -> "Entry | None":
        with contextlib.suppress(OSError, ValueError):
            return cls.model_validate_json((run_dir / ENTRY_FILE).read_bytes())
        return None

    def write(self, run_dir: Path) -> None:
        write_atomically(run_dir / ENTRY_FILE, self.model_dump_json(indent=2).encode())


class Delivery(BaseModel):
    run_dir: Path
    entry: Entry
    saved_model: Path | None  # None where it has been pruned since.


class Job(Destination):
    """For the process that talks to MLflow."""

    deliveries: list[Delivery]  # Oldest first.


class Outcome(BaseModel):
    summary: str = ""
    problems: list[str] = []
    failure: str | None = None  # Why it ended early.

    def explained(self, server: str, remedy: str) -> "Outcome":
        """With the failure among the problems."""
        if self.failure is None:
            return self
        failure = f"MLflow at {server} was not brought up to date: {self.failure.rstrip('.')}."
        return Outcome(problems=[*self.problems, f"{failure} {remedy}"])
