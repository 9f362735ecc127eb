"""Spreads work that holds the interpreter lock over the cores."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from histoline.common.parallel import THREADS

ITEMS_PER_TASK = 32
LOOK_EVERY_SECONDS = 0.5


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map`, in order. The processes end with it, however it ends."""
    # The standard library's would fork under TensorFlow's threads, or run a user's script again.
    from loky import ProcessPoolExecutor

    workers = ProcessPoolExecutor(THREADS, initializer=_follow, initargs=(os.getpid(),))
    try:
        yield from workers.map(function, items, chunksize=ITEMS_PER_TASK)
    finally:
        workers.shutdown(kill_workers=True)


def _follow(parent: int) -> None:
    """Ctrl-C is for the parent to report. One that is killed cannot end its workers."""

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(LOOK_EVERY_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
