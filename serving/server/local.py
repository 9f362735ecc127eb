"""A small server that stands in for TF Serving where that is not installed."""

import contextlib
import threading
from collections.abc import Iterator

from histoline.common.errors import InputError
from histoline.common.memory import release_memory
from histoline.serving.endpoint import Endpoint
from histoline.serving.monitoring.log_settings import LogSettings
from histoline.serving.server.listening import listening
from histoline.serving.server.local_service import LocalService
from histoline.serving.server.setup import Setup
from histoline.serving.server.version_manager import VersionManager, logger
from histoline.serving.server.work_queue import WorkQueue

POLL_SECONDS = 1


@contextlib.contextmanager
def local_server(setup: Setup, logs: LogSettings | None = None) -> Iterator[Endpoint]:
    """Serve until the block ends, and then finish the requests that were accepted."""
    versions = VersionManager(setup.base, setup.versions)
    versions.refresh()
    if not versions.loaded:
        raise InputError(f"No version in {setup.base} that is asked for can be loaded")
    for label, number in setup.versions.version_labels.items():
        if number not in versions.loaded:
            raise InputError(f"The label {label!r} names version {number}, which is not loaded")
    service, queue = LocalService(setup.name, versions), WorkQueue(setup.name)
    stopping = threading.Event()
    poller = threading.Thread(target=_poll, args=(versions, stopping), daemon=True)
    with listening(service, queue, (setup.host, setup.port, setup.rest_port), logs) as addresses:
        poller.start()
        try:
            yield Endpoint("Histoline's local server", *addresses, poller.is_alive)
        finally:
            stopping.set()
    poller.join()


def _poll(versions: VersionManager, stopping: threading.Event) -> None:
    # An old version is freed only after its last request, so memory is released for a while.
    releases_due = 0
    while not stopping.wait(POLL_SECONDS):
        try:
            releases_due = 5 if versions.refresh() else releases_due
        except OSError as error:  # A folder that changed while it was being listed.
            logger.warning("Could not look for new versions: %s", error)
        if releases_due:
            releases_due -= 1
            release_memory()
