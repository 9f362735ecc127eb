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
    """Like `map`, in order. Unlike `Executor.map`, it runs only a few items ahead."""
    with ThreadPoolExecutor(count) as threads:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(threads.submit(function, item))
            if len(running) > 2 * count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
