"""Logs one run. Each part can be done again, so a try that was cut short leaves nothing double."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput, Metric, Param, Run

from histoline.serving.places import size_of
from histoline.serving.tracking.entry import MODEL_TAG, VERSION_TAG, Delivery, Entry
from histoline.serving.tracking.packaging import write_model
from histoline.serving.tracking.server import TIMEOUT_VARIABLE

KEY_TAG = "histoline.key"
# Otherwise MLflow's page opens on its views for language models.
FOR_TRAINING = {"mlflow.experimentKind": "custom_model_development"}
PASSED_ON_BYTES_A_SECOND = 20_000_000


def log_run(client: MlflowClient, delivery: Delivery) -> tuple[Run, LoggedModel | None]:
    entry = delivery.entry
    run = _run_for(client, entry, delivery.run_dir.name)
    client.log_batch(
        run.info.run_id,
        metrics=[
            Metric(name, value, entry.ended, step)
            for name, values in entry.metrics.items()
            for step, value in enumerate(values)
        ],
        params=[Param(*pair) for pair in entry.params.items()],
    )
    if entry.report and (report := delivery.run_dir / entry.report).is_file():
        client.log_artifact(run.info.run_id, str(report))
    model = _model_for(client, delivery, run)
    if model and not (run.outputs and run.outputs.model_outputs):
        client.log_outputs(run.info.run_id, [LoggedModelOutput(model.model_id, 0)])
    client.set_terminated(run.info.run_id, end_time=entry.ended)
    return run, model


def _run_for(client: MlflowClient, entry: Entry, name: str) -> Run:
    experiment = entry.experiment_id or _experiment_named(client, entry.experiment_name)
    for begun in client.search_runs([experiment], f"tags.`{KEY_TAG}` = '{entry.key}'"):
        return client.get_run(begun.info.run_id)
    tags = entry.tags | _identity(entry) | {KEY_TAG: entry.key}
    return client.create_run(experiment, entry.started, tags, name)


def _experiment_named(client: MlflowClient, name: str) -> str:
    known = client.get_experiment_by_name(name)
    return known.experiment_id if known else client.create_experiment(name, tags=FOR_TRAINING)


def _identity(entry: Entry) -> dict[str, str]:
    return {MODEL_TAG: entry.model_id, VERSION_TAG: entry.version or "none"}


def _model_for(client: MlflowClient, delivery: Delivery, run: Run) -> LoggedModel | None:
    """A rerun points at the model that is there, and does not upload it again."""
    tags, experiment = _identity(entry := delivery.entry), run.info.experiment_id
    same = " AND ".join(f"tags.`{name}` = '{value}'" for name, value in tags.items())
    known = client.search_logged_models([experiment], same)
    if ready := next((each for each in known if each.status == "READY"), None):
        return ready
    if delivery.saved_model is None:
        return None
    begun = next((each for each in known if each.source_run_id == run.info.run_id), None)
    # MLflow allows no dot in this name, though it does in the registry's.
    name = entry.name.replace(".", "_")
    model = begun or client.create_logged_model(experiment, name, run.info.run_id, tags)
    with tempfile.TemporaryDirectory() as folder, _time_for(size_of(delivery.saved_model)):
        write_model(delivery.saved_model, Path(folder), run.info.run_id, model.model_id)
        client.log_model_artifacts(model.model_id, folder)
    return client.finalize_logged_model(model.model_id, "READY")


@contextlib.contextmanager
def _time_for(size: int) -> Iterator[None]:
    """A server is silent while it passes a large file on to its own store."""
    usual = os.environ[TIMEOUT_VARIABLE]
    os.environ[TIMEOUT_VARIABLE] = str(int(usual) + size // PASSED_ON_BYTES_A_SECOND)
    try:
        yield
    finally:
        os.environ[TIMEOUT_VARIABLE] = usual
