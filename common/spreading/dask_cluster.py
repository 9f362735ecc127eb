"""A connection to a Dask scheduler, on which nothing waits for ever."""

import contextlib
import pickle
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker
from distributed.versions import VersionMismatchWarning

from histoline.common.errors import InputError
from histoline.common.spreading.dask_worker import Needs, problem_with, work

# In seconds, where Dask's configuration does not say. Its own are 30 s, and for ever.
AT_FIRST = "distributed.comm.timeouts.connect", 10
ON_THE_WAY = "distributed.scheduler.no-workers-timeout", 120
AGAIN = "Give the command again: the tiles and features so far are kept."
NO_HISTOLINE = "does not have this Histoline ({}). Install it there, and restart the worker."


class Cluster:
    def __init__(self, client: Client, address: str) -> None:
        self._scheduler: Any = client.scheduler
        self._client, self._name = client, f"The Dask scheduler at {address}"
        self._executor = client.get_executor(pure=False)
        self._last_well = time.monotonic()

    def admit(self, needs: Needs, *, at_first: bool = False) -> None:
        """Waits for a first worker, and refuses those that could not do the work."""
        while not self.count_workers(AT_FIRST if at_first else ON_THE_WAY):
            time.sleep(0.2)
        call = pickle.dumps(_Call(problem_with, needs))
        try:
            found = self._ask(
                lambda: self._client.run(pickle.loads, call, on_error="return", asynchronous=True),
                AT_FIRST,
            )
        except TimeoutError:  # A worker is busy or frozen. Each task has the same check.
            return
        problems = {at: _as_problem(answer) for at, answer in sorted(found.items())}
        if lines := [f"The Dask worker at {at} {why}" for at, why in problems.items() if why]:
            others = f"\nAnd {len(lines) - 1:,} more cannot take the work." * bool(lines[1:])
            raise InputError(lines[0] + others)

    def submit(self, needs: Needs, task: Callable[[], object]) -> Future[tuple[bytes, int]]:
        call = pickle.dumps(_Call(work, needs, pickle.dumps(task)))
        if self._client.status != "running":
            raise self._lost()
        return self._executor.submit(pickle.loads, call)

    def outcome(self, future: Future[tuple[bytes, int]]) -> tuple[bytes, int]:
        """Of a task that is done."""
        if future.cancelled():
            raise self._lost()
        error = future.exception()
        if isinstance(error, KilledWorker):
            raise InputError(
                f"{error.allowed_failures + 1} Dask workers died on one shard, the last at "
                f"{error.last_worker.address}. They may need more memory: see their logs."
            ) from error
        if problem := _as_problem(error):
            raise InputError(f"A Dask worker {problem}") from error
        return future.result()

    def count_workers(self, patience: tuple[str, int] = ON_THE_WAY) -> int:
        """Fails once there has been none, or a paused one, for too long."""
        try:
            workers = self._ask(lambda: self._scheduler.identity(), patience)["workers"]
        except TimeoutError as error:
            raise self._lost() from error
        paused = [at for at, worker in workers.items() if worker["status"] == "paused"]
        if workers and not paused:
            self._last_well = time.monotonic()
        elif time.monotonic() - self._last_well > (seconds := _seconds(*patience)):
            raise InputError(
                f"The Dask worker at {paused[0]} has paused at its memory limit, and cannot free "
                "a network. Start it with --memory-limit 0."
                if paused
                else f"{self._name} has had no worker for {seconds:g} s. Start some: "
                f"dask worker {self._scheduler.address} --nthreads 1 --memory-limit 0"
            )
        return len(workers)

    def _ask(self, question: Callable[[], Any], patience: tuple[str, int]) -> Any:
        if self._client.status != "running":
            raise self._lost()
        try:
            return self._client.sync(question, callback_timeout=_seconds(*patience))
        except TimeoutError:
            raise
        except OSError as error:
            raise self._lost() from error

    def _lost(self) -> InputError:
        return InputError(f"{self._name} has stopped answering, or dropped the work. {AGAIN}")


@contextlib.contextmanager
def connected(address: str) -> Iterator[Cluster]:
    """Leaving cancels the tasks. TLS comes from Dask's configuration."""
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            client = Client(address, timeout=_seconds(*AT_FIRST), set_as_default=False)
    except (OSError, TypeError, RuntimeError, ValueError) as error:
        cause = str(error.__cause__ or error).strip()
        hint = " Its certificates go in Dask's configuration." * address.startswith("tls://")
        raise InputError(
            f"dask.scheduler: cannot connect to {address} ({cause or 'no answer'}).{hint}"
        ) from error
    try:
        yield Cluster(client, address)
    finally:
        with contextlib.suppress(OSError):
            client.close(timeout=2)


class _Call:
    """Unpickling makes the call. So Dask sees only bytes, and its scheduler needs no Histoline."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _as_problem(answer: object) -> str | None:
    """A worker that died while it was asked has none: its tasks go to the others."""
    if isinstance(answer, ImportError):
        return NO_HISTOLINE.format(answer)
    return answer if isinstance(answer, str) else None


def _seconds(key: str, usual: int) -> float:
    value = dask.config.get(key)
    is_given = value != dask.config.get(key, config=dask.config.merge(*dask.config.defaults))
    return float(parse_timedelta(value)) if is_given else usual
