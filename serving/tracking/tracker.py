"""Tells MLflow of a run or a rollback. Whatever goes wrong is a warning, and never an error."""

import subprocess
import sys
from pathlib import Path

from histoline.common.errors import InputError
from histoline.common.extras import require_extra
from histoline.serving.layout import WITHDRAWN
from histoline.serving.places import Place, place_of, resolved, size_of
from histoline.serving.tracking.entry import Delivery, Destination, Entry, Job, Outcome
from histoline.serving.tracking.server import Server
from histoline.serving.versions import list_versions, whole_copy_of

# For a server that trickles, or a store of artifacts with a patience of its own.
LONGEST_SECONDS = 60
SLOWEST_BYTES_A_SECOND = 1_000_000


def track_run(server: Server, entry: Entry, run_dir: Path) -> Outcome:
    """With the earlier runs of this workspace and model that did not reach this server."""
    entry.write(run_dir)
    earlier = _entries(run_dir.parent, entry.name).items()
    due = {run: each for run, each in earlier if each.server == entry.server and not each.is_sent}
    if not entry.report:  # The latest word on what may leave counts.
        due = {folder: each.model_copy(update={"report": None}) for folder, each in due.items()}
    outcome = _tell(server, entry, due)
    return outcome.explained(
        server.address, "The next run in this workspace sends what is missing."
    )


def track_rollback(base: Place, folder: Path, served: str) -> Outcome | None:
    """`folder` may be a workspace, whose runs know the server. None where there is no server."""
    base = resolved(base)
    last = next(reversed(_entries(folder / "runs", base.name).values()), None)
    if (server := Server.chosen(last.server if last else None)) is None:
        return None
    destination = Destination(server=server.address, name=base.name, serving_dir=str(base))
    remedy = f"Its alias may be out of date, until the next run or a rollback with --to {served}."
    return _tell(server, destination, {}).explained(server.address, remedy)


def _entries(runs: Path, model_name: str) -> dict[Path, Entry]:
    """By their runs' folders, oldest first."""
    found = ((run, Entry.read(run)) for run in sorted(runs.glob("[0-9]*")))
    return {run: entry for run, entry in found if entry and entry.name == model_name}


def _tell(server: Server, destination: Destination, due: dict[Path, Entry]) -> Outcome:
    try:
        require_extra("mlflow")
        return _in_own_process(server, _job(destination, due))
    except subprocess.TimeoutExpired as error:
        return Outcome(failure=f"it had not finished after {error.timeout:.0f} s")
    except (InputError, OSError) as error:
        return Outcome(failure=str(error))


def _job(destination: Destination, due: dict[Path, Entry]) -> Job:
    base = place_of(destination.serving_dir)
    withdrawn, pushed = list_versions(base / WITHDRAWN), list_versions(base)
    deliveries = []
    for folder, entry in due.items():
        own = [each for each in pushed + withdrawn if each.name == entry.version]
        found = whole_copy_of(entry.model_id, [*own, entry.export])
        deliveries.append(Delivery(run_dir=folder, entry=entry, saved_model=found))
    place = destination.model_dump(include=set(Destination.model_fields))
    return Job(**place, deliveries=deliveries)


def _in_own_process(server: Server, job: Job) -> Outcome:
    """So that it can be stopped, and MLflow's variables and imports stay out of this one."""
    size = sum(size_of(each.saved_model) for each in job.deliveries if each.saved_model)
    done = subprocess.run(
        [sys.executable, "-P", "-m", "histoline.serving.tracking.sender"],
        input=job.model_dump_json().encode(),
        capture_output=True,
        env=server.environment(),
        timeout=LONGEST_SECONDS + size / SLOWEST_BYTES_A_SECOND,
    )
    try:
        return Outcome.model_validate_json(done.stdout)
    except ValueError:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return Outcome(failure=server.without_secrets(last_line) or "its client was stopped")
