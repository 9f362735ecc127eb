"""Spreads work over the workers of a Dask scheduler, which repeats a dead worker's tasks."""

import functools
import itertools
import pickle
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.common import progress
from histoline.common.extras import require_extra
from histoline.common.installed import installed
from histoline.common.spreading.dask_worker import Needs

if TYPE_CHECKING:
    from histoline.common.spreading.dask_cluster import Cluster

# One to work on and one in hand. Neither the scheduler nor the workers then hold much.
TASKS_PER_WORKER = 2
LOOK_EVERY_SECONDS = 1


@dataclass(frozen=True)
class OnDask:
    scheduler: str
    scratch: Path  # On the volume that the workers write to.
    files: tuple[str, ...] = ()  # Some of those that they read.

    def __call__[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        # The folder goes last, or a task that is still wanted would report it missing.
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            needs = Needs(installed(), folder, self.files)
            with _connected(self.scheduler) as cluster:
                cluster.admit(needs)
                tasks = (functools.partial(function, item) for item in items)
                yield from map(pickle.loads, _results(cluster, needs, tasks))


def check_cluster(scheduler: str) -> None:
    """Quick, so that a mistake is reported before TensorFlow loads."""
    with _connected(scheduler) as cluster:
        cluster.admit(Needs(installed()), at_first=True)


def _connected(scheduler: str) -> AbstractContextManager["Cluster"]:
    require_extra("dask")
    from histoline.common.spreading.dask_cluster import connected

    return connected(scheduler)


def _results(
    cluster: "Cluster", needs: Needs, tasks: Iterator[Callable[[], object]]
) -> Iterator[bytes]:
    in_order: deque[Future[tuple[bytes, int]]] = deque()
    running: set[Future[tuple[bytes, int]]] = set()
    while True:
        room = TASKS_PER_WORKER * max(1, cluster.count_workers()) - len(running)
        new = [cluster.submit(needs, task) for task in itertools.islice(tasks, max(0, room))]
        in_order += new
        if not in_order:
            return
        done, running = wait(running.union(new), LOOK_EVERY_SECONDS, FIRST_COMPLETED)
        for future in done:
            progress.advance(cluster.outcome(future)[1])
        while in_order and in_order[0] not in running:
            yield in_order.popleft().result()[0]
