"""What logging costs a server, and how fast `histoline monitor` reads, on loopback.

Usage: monitoring.py WORKSPACE FOLDER_OF_TILES. The workspace is not changed.
"""

import contextlib
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import grpc
import psutil
from measuring import measure, running
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from histoline.model.export.tensors import predict_request, strings, to_arrays
from histoline.serving.monitoring.request_log import PLAIN_OUTPUTS, Entry

REQUESTS, WEEK = 200, 7 * 24 * 3600
# Images in a log, and in each of its requests.
LOGS = (16, 16), (100_000, 16), (1_000_000, 16), (100_000, 1)


def seconds_of(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


@contextlib.contextmanager
def started(*words: object) -> Iterator[tuple[int, str, PredictionServiceStub]]:
    with (
        running("gRPC at", *words, "--rest-port", "0") as (pid, address),
        grpc.insecure_channel(address) as channel,
    ):
        yield pid, address, PredictionServiceStub(channel)


def logging_costs(workspace: str, tiles: list[bytes], folder: Path) -> dict[int, Entry]:
    """The servers take turns, so that a busy machine slows all alike. Gives sample records."""
    with contextlib.ExitStack() as stack:
        servers = {"no log": stack.enter_context(started("serve", workspace))}
        for name, words in {
            "log": ["serve", workspace],
            "log with images": ["serve", workspace, "--log-images"],
            "relay alone": ["relay", servers["no log"][1]],
        }.items():
            servers[name] = stack.enter_context(started(*words, "--log-requests", folder / name))
        samples = {}
        for size in 1, 16:
            request = predict_request("histoline", "", {"image_bytes": strings(tiles[:size])})
            count, cpu = REQUESTS // size**0.5, dict.fromkeys(servers, 0.0)
            waits: dict[str, list[float]] = {name: [] for name in servers}
            before = {name: bytes_in(folder / name) for name in servers}
            for _ in range(10):
                for name, (pid, _, stub) in servers.items():
                    cpu[name] -= seconds_of(pid)
                    for _ in range(int(count) // 10):
                        began, response = time.monotonic(), stub.Predict(request, 120)
                        waits[name].append(time.monotonic() - began)
                    time.sleep(0.02)  # For the last record.
                    cpu[name] += seconds_of(pid)
            for name, own in waits.items():
                written = (bytes_in(folder / name) - before[name]) / count / size
                print(
                    f"{size:2} a request, {name:16} {1e3 * cpu[name] / count:6.1f} ms of CPU, "
                    f"median {1e3 * sorted(own)[len(own) // 2]:6.1f} ms, {written:5.0f} B an image"
                )
            outputs = {n: v for n, v in to_arrays(response.outputs).items() if n in PLAIN_OUTPUTS}
            samples[size] = Entry(PredictRequest(), response.model_spec, outputs, 0)
    return samples


def bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.glob("*"))


def reading(workspace: str, samples: dict[int, Entry], folder: Path) -> None:
    """Each log spans a week. The first is the command's fixed cost."""
    for images, size in LOGS:
        sample, count, log = samples[size], images // size, folder / "made.tfrecord"
        times = min(count, 2000)
        with log.open("wb") as file:
            for number in range(times):
                seconds = int(time.time()) - WEEK * number // times
                entry = Entry(sample.request, sample.spec, sample.outputs, seconds)
                file.write(entry.record() * ((count + number) // times))
        before = sum(psutil.Process().cpu_times()[2:4])
        found = measure("monitor", log, "--model", workspace, "--out", folder / "page.html")
        print(
            f"{images:9,} images, {size:2} a request, {log.stat().st_size / 1e6:4.0f} MB: "
            f"{sum(psutil.Process().cpu_times()[2:4]) - before:.1f} s of CPU, "
            f"{found.seconds:.1f} s, {1e3 * found.gigabytes:.0f} MB of memory"
        )


def main(workspace: str, tiles: str) -> None:
    images = [file.read_bytes() for file in sorted(Path(tiles).rglob("*.jpg"))[:16]]
    with tempfile.TemporaryDirectory() as folder:
        reading(workspace, logging_costs(workspace, images, Path(folder)), Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
