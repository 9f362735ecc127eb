"""Whatever answers for images: a signature over gRPC, or a peer in a process of its own."""

import contextlib
import itertools
import os
import pickle
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import grpc
import numpy as np
from bench import PEER_ENVIRONMENT, PEERS, peer_python
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from histoline.common.parallel import map_in_threads
from histoline.model.export.tensors import (
    MESSAGE_LIMITS,
    Arrays,
    predict_request,
    strings,
    to_arrays,
)

# Requests in flight, as from Histoline's client.
CONCURRENCY = 2


@dataclass(frozen=True)
class Contender:
    pid: int
    # From encoded images, and how many to take at a time, to the seconds and the answers.
    answer: Callable[[list[bytes], int], tuple[float, Arrays]]


def over_grpc(server: tuple[int, str], signature: str) -> Contender:
    pid, address = server
    stub = PredictionServiceStub(grpc.insecure_channel(address, MESSAGE_LIMITS))

    def ask(images: tuple[bytes, ...]) -> Arrays:
        inputs: Arrays = {"image_bytes": strings(images)}
        if "gradcam" in signature:
            inputs["class_index"] = np.full(len(images), -1)
        return to_arrays(stub.Predict(predict_request("histoline", signature, inputs)).outputs)

    def answer(images: list[bytes], batch: int) -> tuple[float, Arrays]:
        started = time.perf_counter()
        if len(images) <= batch:
            parts = [ask(tuple(images))]
        else:
            parts = list(map_in_threads(ask, itertools.batched(images, batch), CONCURRENCY))
        return time.perf_counter() - started, joined(parts)

    return Contender(pid, answer)


def joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}


@contextlib.contextmanager
def in_process(*words: object) -> Iterator[Contender]:
    """The peer times itself, so the pipe to it costs it nothing."""
    command = [str(each) for each in (peer_python(), PEERS / "answer.py", *words)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | PEER_ENVIRONMENT
    ) as peer:

        def answer(images: list[bytes], batch: int) -> tuple[float, Arrays]:
            assert peer.stdin and peer.stdout
            pickle.dump((images, batch), peer.stdin)
            peer.stdin.flush()
            return pickle.load(peer.stdout)

        yield Contender(peer.pid, answer)
