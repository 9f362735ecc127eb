"""What happens on a Dask worker, which needs no preparation but Histoline's install."""

import functools
import logging
import os
import pickle
import pkgutil
import sys
import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass

from histoline.common import progress
from histoline.common.errors import InputError
from histoline.common.installed import differences
from histoline.common.spreading.landmarks import is_readable

# By name, since it lies in a higher layer.
SET_ENVIRONMENT = "histoline.pipeline.environment:set_environment"
# A shard keeps every core busy, and two at once would each build the networks.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Needs:
    """Goes with every task, since a worker may join at any time."""

    versions: dict[str, str]
    folder: str | None = None  # Made for one call, and removed when its work is no longer wanted.
    files: tuple[str, ...] = ()


def work(needs: Needs, task: bytes) -> tuple[bytes, int]:
    """The result, and the progress made. Unpickling the task may import TensorFlow."""
    with _one_at_a_time:
        _require(needs)
        listener = _Listener(str(needs.folder))
        progress.logger.setLevel(logging.DEBUG)
        progress.logger.propagate = False
        progress.logger.addHandler(listener)
        try:
            return pickle.dumps(pickle.loads(task)()), listener.done
        finally:
            progress.logger.removeHandler(listener)


def problem_with(needs: Needs) -> str | None:
    """It follows the worker's name."""
    if differing := differences(needs.versions):
        return (
            f"has {', '.join(differing)}. Install there what is installed here, and restart the "
            "worker."
        )
    if late := _set_too_late():
        return (
            f"loaded TensorFlow before Histoline could set {', '.join(late)}. Restart the worker, "
            "and let nothing else load TensorFlow in it."
        )
    if needs.folder and not os.access(needs.folder, os.W_OK):
        return (
            f"cannot write to {os.path.dirname(needs.folder)}. Mount that volume at the same path, "
            "and run the worker as the same user."
        )
    if missing := next((file for file in needs.files if not is_readable(file)), None):
        return f"cannot read {missing}. Mount the data at the same path."
    return None


def _require(needs: Needs) -> None:
    if problem := problem_with(needs):
        from distributed import get_worker

        raise InputError(f"The Dask worker at {get_worker().address} {problem}")


@functools.cache
def _set_too_late() -> list[str]:
    before, is_loaded = dict(os.environ), "tensorflow" in sys.modules
    pkgutil.resolve_name(SET_ENVIRONMENT)()
    changed = (f"{name}={value}" for name, value in os.environ.items() if before.get(name) != value)
    return list(changed) if is_loaded else []


class _Listener(logging.Handler):
    """Counts a task's progress, and ends the task once its folder is gone.

    Dask can cancel only the tasks that have not begun.
    """

    def __init__(self, folder: str) -> None:
        super().__init__()
        self._folder, self.done = folder, 0

    def emit(self, record: logging.LogRecord) -> None:
        self.done += vars(record).get("advance", 0)
        if not os.path.isdir(self._folder):
            raise CancelledError
