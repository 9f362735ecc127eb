"""The process that talks to MLflow: a Job on standard input, and an Outcome on standard output."""

import contextlib
import re
import sys

import requests
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException, RestException

from histoline.common.wording import counted
from histoline.serving.tracking.entry import Delivery, Job, Outcome
from histoline.serving.tracking.registry import mark_states, register
from histoline.serving.tracking.server import Server

LONGEST_CAUSE = 300
OWN_FAULTS = 400, 403, 404, 413


def send(job: Job, outcome: Outcome) -> None:
    client, earlier = MlflowClient(), 0
    for delivery in job.deliveries:
        try:
            outcome.summary = _deliver(client, delivery)
            outcome.summary += f", after {counted(earlier, 'missed run')}" if earlier else ""
            earlier += 1
        except (MlflowException, requests.HTTPError) as error:
            if _status(error) not in OWN_FAULTS:
                raise
            # Its own fault, such as a deleted experiment, which must not hold up the later ones.
            outcome.summary = ""
            outcome.problems += [f"MLflow refused run {delivery.run_dir.name}: {_cause(error)}."]
    outcome.problems += filter(None, [mark_states(client, job)])


def _deliver(client: MlflowClient, delivery: Delivery) -> str:
    # It needs pandas, which a client's install, where a rollback may run, does not have.
    from histoline.serving.tracking.runs import log_run

    entry, (run, model) = delivery.entry, log_run(client, delivery)
    summary = f"run {run.info.run_id}"
    if entry.server.startswith("http"):
        summary = f"{entry.server}/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}"
    if model and entry.version:
        summary += f" (version {register(client, entry, model).version} of {entry.name})"
    entry.model_copy(update={"is_sent": True}).write(delivery.run_dir)
    return summary


def _status(error: BaseException) -> int | None:
    if isinstance(error, RestException):
        return int(error.get_http_status_code())
    # A proxy's answer, or that to an upload, is only in the words.
    found = re.search(r"(?:^|error code |too many )(\d{3})\b", str(error))
    return int(found[1]) if found else None


def _cause(error: BaseException) -> str:
    """MLflow wraps a network's fault in three layers of other libraries' words."""
    chain = [error]
    while inner := chain[-1].__cause__ or chain[-1].__context__:
        chain.append(inner)
    if any(isinstance(each, TimeoutError | requests.Timeout) for each in chain):
        return "it did not answer in time"
    if isinstance(chain[-1], OSError) and chain[-1].strerror:
        return chain[-1].strerror
    if not isinstance(error, RestException) and (status := _status(error)):
        return f"it answered with status {status}"
    words, server = str(chain[-1] if isinstance(chain[-1], OSError) else error), Server.chosen(None)
    words = server.without_secrets(words) if server else words  # Before it is cut short.
    return " ".join(words.split())[:LONGEST_CAUSE].rstrip(".")


def main() -> None:
    job, outcome = Job.model_validate_json(sys.stdin.buffer.read()), Outcome()
    try:
        with contextlib.redirect_stdout(sys.stderr):
            send(job, outcome)
    except Exception as error:
        outcome.failure = _cause(error)
    sys.stdout.buffer.write(outcome.model_dump_json().encode())


if __name__ == "__main__":
    main()
