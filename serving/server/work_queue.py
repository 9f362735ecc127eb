"""The bounded queue that every prediction goes through, and its Prometheus metrics."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from grpc import StatusCode as Code
from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector

from histoline.serving.server.service import Refusal

WORKERS = 4
MOST_REQUESTS = 64  # Running or waiting.
MOST_BYTES = 1_000_000_000  # A larger request is taken only when it is the only one.
MICROSECONDS = [1000 * 2**power for power in range(2, 18)]


class WorkQueue:
    def __init__(self, model_name: str, workers: int = WORKERS) -> None:
        self._name, self._lock = model_name, threading.Lock()
        self._workers = ThreadPoolExecutor(workers)
        self._requests = self._bytes = 0
        self.metrics = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        # Under TF Serving's names. A Counter would add `_total` to the first.
        self._count = Gauge(
            ":tensorflow:serving:request_count",
            "Predictions, by status",
            ["model_name", "status"],
            registry=registry,
        )
        self._latency = Histogram(
            ":tensorflow:serving:request_latency",
            "Of the predictions that succeeded, in microseconds",
            ["model_name", "API", "entrypoint"],
            registry=registry,
            buckets=MICROSECONDS,
        )
        queued = Gauge("histoline_queued_requests", "Running or waiting", registry=registry)
        queued.set_function(lambda: self._requests)

    def submit[Result](self, work: Callable[[], Result], size: int, via: str) -> Future[Result]:
        """Refuses at once when it is full: a client can then back off, or go elsewhere."""
        started = time.monotonic()
        with self._lock:
            is_too_much = self._requests > 0 and self._bytes + size > MOST_BYTES
            if is_too_much or self._requests >= MOST_REQUESTS:
                self._count.labels(self._name, Code.UNAVAILABLE.name).inc()
                raise Refusal("The server's queue is full", Code.UNAVAILABLE)
            self._requests, self._bytes = self._requests + 1, self._bytes + size

        # A cancelled job stays with the executor until its turn, so it must let go of its request.
        held = [work]

        def finish(future: Future[Result]) -> None:
            held.clear()
            with self._lock:
                self._requests, self._bytes = self._requests - 1, self._bytes - size
            code = _outcome(future)
            self._count.labels(self._name, code.name).inc()
            if code == Code.OK:
                self._latency.labels(self._name, "Predict", via).observe(
                    1e6 * (time.monotonic() - started)
                )

        future = self._workers.submit(lambda: held[0]())
        future.add_done_callback(finish)
        return future

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)


def _outcome[Result](future: Future[Result]) -> Code:
    if future.cancelled():
        return Code.CANCELLED
    error = future.exception()
    return error.code if isinstance(error, Refusal) else Code.INTERNAL if error else Code.OK
