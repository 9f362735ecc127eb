"""Serves an app over HTTP while the caller does something else."""

import contextlib
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import uvicorn
from fastapi import FastAPI

DRAIN_SECONDS = 20
MOST_CONNECTIONS = 1000


@contextlib.contextmanager
def http_thread(app: FastAPI, listener: socket.socket, stopping: threading.Event) -> Iterator[None]:
    """It stops taking requests at `stopping`, which the end of the block sets too."""
    config = uvicorn.Config(
        app,
        access_log=False,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    server = uvicorn.Server(config)

    def stop_when_told() -> None:
        stopping.wait()
        server.should_exit = True

    with ThreadPoolExecutor(2) as threads:
        threads.submit(server.run, [listener])
        threads.submit(stop_when_told)
        try:
            yield
        finally:
            stopping.set()
