"""Spreads work on images over the cores. Pillow and hashlib release the interpreter lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

CORES = os.process_cpu_count() or 1
# Each thread holds a decoded image, so many cores must not mean much memory.
THREADS = min(8, CORES)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], count: int = THREADS
) -> Iterator[Result]:
    """Like `map`, in order. Unlike `Executor.map`, it runs only a few items ahead.

    After a failure it starts no more, since each might wait as long for a server that is down.
    """
    failures: list[Exception] = []

    def guarded(item: Item) -> Result:
        if failures:
            raise failures[0]
        try:
            return function(item)
        except Exception as error:
            failures.append(error)
            raise

    with ThreadPoolExecutor(count) as threads:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(threads.submit(guarded, item))
            if len(running) > 2 * count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
