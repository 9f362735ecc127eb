"""Loads the local server on loopback, across a push and a rollback, and then overloads it.

Usage: load.py WORKSPACE [SECONDS], after `histoline run` on Kather. The workspace is not changed.
"""

import itertools
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import grpc
import numpy as np
import psutil
from measuring import REAL_DATA, ROOT, serving
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from histoline.model.export.tensors import predict_request, strings
from histoline.serving.rollback import roll_back
from histoline.serving.versions import find_saved_model

sys.path.append(str(ROOT / "tests"))

from made_versions import publish

CLIENTS, OVERLOAD = 32, 256
TILES = [file.read_bytes() for file in sorted(REAL_DATA.glob("kather2016/*/*.jpg"))[::10]]


@dataclass(frozen=True)
class Call:
    started: float
    seconds: float
    code: str
    version: int
    is_bad: bool


def request(number: int, is_bad: bool) -> PredictRequest:
    """One tile. Every fourth request asks for its heatmap too."""
    inputs = {"image_bytes": strings([TILES[number % len(TILES)][: 200 if is_bad else None]])}
    if number % 4:
        return predict_request("histoline", "serving_default", inputs)
    return predict_request("histoline", "gradcam", {**inputs, "class_index": np.array([-1])})


def call(stub: PredictionServiceStub, number: int, is_bad: bool = False) -> Call:
    """Raw, with no retry, so that no failure is hidden."""
    asked, started = request(number, is_bad), time.monotonic()
    try:
        code, version = "OK", stub.Predict(asked, 120).model_spec.version.value
    except grpc.RpcError as error:
        code, version = error.code().name, 0
    return Call(started, time.monotonic() - started, code, version, is_bad)


def client(address: str, done: threading.Event) -> list[Call]:
    """Every fiftieth of its images is cut short."""
    calls: list[Call] = []
    with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        stub = PredictionServiceStub(channel)
        while not done.is_set():
            calls.append(call(stub, len(calls), is_bad=len(calls) % 50 == 49))
    return calls


def percentiles(calls: list[Call]) -> str:
    median, high, most = np.percentile([each.seconds for each in calls], (50, 99, 100))
    return f"median {median:.3f} s, 99th percentile {high:.3f} s, longest {most:.3f} s"


def sustained(address: str, server: psutil.Process, model: Path, base: Path, seconds: int) -> None:
    changes = {
        seconds // 5: lambda: publish(model, base),
        seconds * 3 // 5: lambda: roll_back(base),
    }
    done, memory, started = threading.Event(), [], time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as threads:
        clients = [threads.submit(client, address, done) for _ in range(CLIENTS)]
        try:
            for second in range(seconds):
                time.sleep(max(0, started + second - time.monotonic()))
                memory.append(server.memory_info().rss / 1e9)
                if second in changes:
                    changes[second]()
        finally:
            done.set()
    calls = sorted((each for own in clients for each in own.result()), key=lambda c: c.started)
    good = [each for each in calls if not each.is_bad]
    print(f"Good images: {Counter(c.code for c in good)}, {len(good) / seconds:.1f} a second")
    print(f"Bad images: {Counter(each.code for each in calls if each.is_bad)}; {percentiles(good)}")
    for version in dict.fromkeys(each.version for each in good):
        times = [each.started - started for each in good if each.version == version]
        pauses = [(round(a), round(b)) for a, b in itertools.pairwise(times) if b - a > 20]
        print(f"Version {version}: from {times[0]:.0f} s to {times[-1]:.0f} s, but for {pauses}")
    print(f"GB, every 15 s: {np.round([*memory[::15], memory[-1]], 2)}; at most {max(memory):.2f}")


def overload(address: str) -> None:
    with grpc.insecure_channel(address) as channel, ThreadPoolExecutor(OVERLOAD) as threads:
        stub = PredictionServiceStub(channel)
        calls = list(threads.map(lambda number: call(stub, number), range(OVERLOAD)))
        for code, count in Counter(each.code for each in calls).items():
            print(f"Overload, {code}: {count}; {percentiles([c for c in calls if c.code == code])}")
        print("Afterwards:", call(stub, 1).code)


def drain(address: str, server: psutil.Process) -> None:
    with grpc.insecure_channel(address) as channel:
        call(stub := PredictionServiceStub(channel), 1)
        calls = [stub.Predict.future(request(number, False)) for number in range(60)]
        calls[0].result()
        unfinished, started = sum(not each.done() for each in calls), time.monotonic()
        server.terminate()
        codes = Counter(each.code().name for each in calls)
    print(f"SIGTERM with {unfinished} unanswered: {codes} in {time.monotonic() - started:.1f} s")


def main(workspace: str, seconds: str = "300") -> None:
    model = find_saved_model(Path(workspace))
    with tempfile.TemporaryDirectory() as folder:
        publish(model, base := Path(folder, "histoline"))
        with serving(base) as (pid, address):
            sustained(address, psutil.Process(pid), model, base, int(seconds))
            overload(address)
            drain(address, psutil.Process(pid))


if __name__ == "__main__":
    main(*sys.argv[1:])
