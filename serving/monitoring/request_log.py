"""Logs predictions as TF Serving's `PredictionLog`s, on a thread that no request waits for."""

import logging
import random
import threading
import time
from dataclasses import dataclass
from queue import SimpleQueue

from prometheus_client import CollectorRegistry, Counter
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from histoline.common.tfrecords import LARGEST_RECORD, framed
from histoline.model.export.tensors import Arrays, to_tensor
from histoline.model.shift import OFFSETS
from histoline.serving.monitoring.log_files import LogFiles
from histoline.serving.monitoring.log_settings import LogSettings

logger = logging.getLogger("histoline.server")

# All that a log without images keeps. Maps and embeddings would show something of the tissue.
PLAIN_OUTPUTS = {"label", "class_index", "class_names", "probabilities", "deferred"}
PLAIN_OUTPUTS |= {"flags", "uncertainty", "unfamiliarity", OFFSETS}
MOST_WAITING_BYTES, BYTES_AT_LEAST = 64_000_000, 4_000  # A larger record waits only alone.
DRAIN_SECONDS, SECONDS_BETWEEN_WARNINGS = 5, 60


@dataclass(frozen=True)
class Entry:
    request: PredictRequest
    spec: ModelSpec  # With the version that answered.
    outputs: Arrays
    seconds: int

    def record(self, sampling_rate: float = 1) -> bytes:
        metadata = {"model_spec": self.spec, "timestamp_secs": self.seconds}
        metadata["sampling_config"] = {"sampling_rate": sampling_rate}
        tensors = {name: to_tensor(values) for name, values in self.outputs.items()}
        response = {"model_spec": self.spec, "outputs": tensors}
        log = PredictionLog(
            log_metadata=metadata, predict_log={"request": self.request, "response": response}
        )
        return framed(log.SerializeToString())


class RequestLog:
    """A record that cannot be written, or not soon enough, is dropped and counted."""

    def __init__(self, settings: LogSettings, metrics: CollectorRegistry) -> None:
        self._settings, self._files = settings, LogFiles(settings)
        self._waiting: SimpleQueue[tuple[Entry, int] | None] = SimpleQueue()
        self._waiting_bytes, self._lock, self._next_warning = 0, threading.Lock(), 0.0
        count = Counter(
            "histoline_logged_requests", "Sampled requests", ["outcome"], registry=metrics
        )
        self._written, self._dropped = count.labels("written"), count.labels("dropped")
        # A daemon, so that a disk which hangs cannot keep the server from stopping.
        self._writer = threading.Thread(target=self._write_all, daemon=True)
        self._writer.start()

    def offer(self, request: PredictRequest, spec: ModelSpec, outputs: Arrays) -> None:
        if spec.signature_name == "model_info" or random.random() >= self._settings.sampling_rate:
            return
        if not self._settings.with_images:
            request = PredictRequest(
                model_spec=request.model_spec, output_filter=request.output_filter
            )
            outputs = {name: outputs[name] for name in outputs.keys() & PLAIN_OUTPUTS}
        size = BYTES_AT_LEAST + request.ByteSize() + sum(each.nbytes for each in outputs.values())
        with self._lock:
            if self._waiting_bytes and self._waiting_bytes + size > MOST_WAITING_BYTES:
                self._dropped.inc()
                return
            self._waiting_bytes += size
        self._waiting.put((Entry(request, spec, outputs, int(time.time())), size))

    def close(self) -> None:
        self._waiting.put(None)
        self._writer.join(DRAIN_SECONDS)

    def _write_all(self) -> None:
        while waiting := self._waiting.get():
            self._write(waiting[0])
            with self._lock:
                self._waiting_bytes -= waiting[1]
            del waiting  # Or its images would stay in memory until the next request.

    def _write(self, entry: Entry) -> None:
        try:
            record = entry.record(self._settings.sampling_rate)
            if len(record) > min(self._settings.most_bytes, LARGEST_RECORD):
                raise ValueError(f"a record of {len(record) / 1e6:.1f} MB is too large")
            self._files.append(record)
            self._written.inc()
        except Exception as error:  # Whatever it is, the next record may fare better.
            self._dropped.inc()
            if time.monotonic() >= self._next_warning:
                self._next_warning = time.monotonic() + SECONDS_BETWEEN_WARNINGS
                logger.warning("Requests are answered, but not logged: %s", error)
