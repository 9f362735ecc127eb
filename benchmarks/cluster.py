"""What one more tile costs on a Dask cluster, by step: `cluster.py`, or `cluster.py --side 56`.

It trains a tiny model from the same slides twice, with a few of their tiles and with all, so that
fixed costs cancel. The real networks are timed apart. Every figure is CPU time, and not wall time.
"""

import argparse
import contextlib
import itertools
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from measuring import NOT_BLESSED, peak_gigabytes
from pyramid import write_scan

from histoline.datasets.slides.cache import slide_digest
from histoline.pipeline.environment import set_environment

SLIDES, SHAPE, FEW_TILES = 8, (48, 32), 8
TINY = "model.members=b0", "model.depth=2", "model.min_side=32", "model.max_side=32"
LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
LEAST_MILLISECONDS = 0.02


@dataclass
class Costs:
    tiles: int
    client: Counter[str]  # In milliseconds, by step.
    workers: Counter[str]
    gigabytes: float  # The client's peak.
    disk: dict[str, int]


@contextlib.contextmanager
def cluster(folder: Path) -> Iterator[tuple[str, list[psutil.Process]]]:
    """A scheduler and two workers, and then their processes."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    address = f"tcp://127.0.0.1:{port}"
    worker = "worker", address, "--nthreads", "1", "--memory-limit", "0", "--no-nanny"
    with contextlib.ExitStack() as stack:
        processes = []
        for words in ("scheduler", "--port", port), worker, worker:
            command = [sys.executable, "-m", "dask", *words, *LOOPBACK]
            started = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
            processes.append(psutil.Process(stack.enter_context(started).pid))
            stack.callback(started.kill)
        yield address, processes[1:]


def milliseconds(*processes: psutil.Process) -> int:
    return round(1000 * sum(sum(each.cpu_times()[:2]) for each in processes))


def run(manifest: Path, out: Path, address: str, workers: list[psutil.Process], *own: str) -> Costs:
    settings = [f"--set={each}" for each in (*TINY, f"dask.scheduler={address}", *own)]
    command = [sys.executable, "-m", "histoline.cli", "run", manifest, "--out", out, *settings]
    costs, before = Costs(0, Counter(), Counter(), 0, {}), (0, milliseconds(*workers))
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        client = psutil.Process(process.pid)
        for line in process.stdout or ():
            if step := re.match(r"✓ (\w+)", line):
                now = milliseconds(client), milliseconds(*workers)
                costs.client[step[1]], costs.workers[step[1]] = np.subtract(now, before).tolist()
                before = now
                with contextlib.suppress(ValueError):  # It has just ended.
                    costs.gigabytes = peak_gigabytes(process.pid)
    if process.returncode not in (0, NOT_BLESSED):
        raise SystemExit(f"The run failed: see {out}")
    costs.tiles = (out / "runs" / "latest" / "splits.csv").read_text().count("\n") - 1
    costs.disk = {name: on_disk(out / "pipeline" / name) for name in ("tiles", "artifacts")}
    return costs


def on_disk(folder: Path) -> int:
    return sum(file.stat().st_blocks * 512 for file in folder.rglob("*"))


def write_slides(folder: Path) -> Path:
    """Each has one class, outlined all over."""
    folder.mkdir()
    for number in range(SLIDES):
        write_scan(folder / f"{number}.svs", *SHAPE, seed=number)
        width, height = (256 * count for count in SHAPE)
        ring = [[0, 0], [width, 0], [width, height], [0, height], [0, 0]]
        outline = {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [ring]},
            "properties": {"classification": {"name": "ab"[number % 2]}},
        }
        (folder / f"{number}.geojson").write_text(json.dumps(outline))
    return folder


def steps(folder: Path, side: int) -> None:
    data, size = write_slides(folder / "slides"), f"data.tile_size={side}"
    gigabytes = sum(file.stat().st_size for file in data.glob("*.svs")) / 1e9
    hashing = cpu_of(lambda: [slide_digest(file, folder) for file in data.glob("*.svs")])
    print(f"The client's first digest of a slide: {hashing / gigabytes / 1000:.1f} s for each GB")
    with cluster(folder) as (address, workers):
        few = run(data, folder / "few", address, workers, size, f"data.max_tiles={FEW_TILES}")
    with cluster(folder) as (address, workers):
        every = run(data, folder / "all", address, workers, size, "data.max_tiles=1000000")
        most = max(peak_gigabytes(worker.pid) for worker in workers)
    more = every.tiles - few.tiles
    print(f"{few.tiles:,} and {every.tiles:,} tiles of {side}x{side}; for each further one:")
    for step in every.client:
        client, theirs = every.client[step] - few.client[step], every.workers[step]
        theirs -= few.workers[step]
        if max(client, theirs) / more >= LEAST_MILLISECONDS:
            print(f"  {step:18} client {client / more:6.2f} ms, workers {theirs / more:6.2f} ms")
    for name, size_on_disk in every.disk.items():
        print(f"  {name}: {(size_on_disk - few.disk[name]) / more / 1000:.1f} kB")
    print(f"  the client's peak memory: {(every.gigabytes - few.gigabytes) / more * 1e6:.1f} kB")
    print(f"Peaks: client {few.gigabytes:.2f} and {every.gigabytes:.2f} GB, worker {most:.2f} GB")


def cpu_of(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return 1000 * (time.process_time() - started)


def networks(folder: Path, preset: str, count: int = 64) -> None:
    """On tiles of 224x224. The export runs the same `Forward`."""
    import tensorflow as tf

    from histoline.model.export.info import Size
    from histoline.model.forward import IMAGE_BYTES, Forward
    from histoline.model.heads.dense import DenseHead
    from histoline.settings.config import load_config
    from histoline.trainer.features import ROWS_PER_BLOCK, LabelledFeatures, Standard
    from histoline.trainer.heads.ridge import solutions
    from histoline.trainer.plan import plan_ensemble

    ensemble = plan_ensemble(load_config(preset).model, 0, Size(height=224, width=224))
    width, files = ensemble.width, sorted((folder / "all").rglob("tiles/**/*.png"))[:count]
    tiles = tf.constant([file.read_bytes() for file in files])
    forward = Forward(ensemble, DenseHead(np.zeros(width, "f"), [(np.eye(width, 2), np.zeros(2))]))
    scoring = tf.function(forward.classify, input_signature=[IMAGE_BYTES], autograph=False)
    print(f"{preset}, with {width:,} features, for each tile:")
    for name, call in ("features", ensemble.pooling_function()), ("scoring", scoring):
        call(tiles[:16])
        print(f"  {name}: {cpu_of(lambda call=call: call(tiles)) / count:.0f} ms")  # type: ignore[misc]

    def fit(blocks: int) -> float:
        block = np.random.default_rng(0).random((ROWS_PER_BLOCK, width), "f")
        rows = LabelledFeatures(
            lambda: iter([block] * blocks), np.arange(len(block) * blocks) % 2, [], []
        )
        return cpu_of(lambda: solutions(rows, 2, Standard.of(rows, [width]), [1.0]))

    least = width // ROWS_PER_BLOCK + 1
    print(
        f"  one fit of the linear head: {(fit(least + 8) - fit(least)) / 8 / ROWS_PER_BLOCK:.2f} ms"
    )


def metrics(folder: Path, count: int = 10_000) -> None:
    """The Evaluator's part on the client, which few test tiles hide in its fixed cost."""
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    from histoline.datasets.inventory import Inventory
    from histoline.evaluation.analysis import analyse
    from histoline.evaluation.slices import slicings_for
    from histoline.model.export.tensors import strings

    table = Inventory.read(folder / "runs" / "latest")
    model = next(folder.glob("pipeline/artifacts/Trainer/model/*/Format-Serving"))

    def cost(rows: int) -> float:
        tiles = itertools.islice(itertools.cycle(table.split("test")), rows)
        test = [tile.changed(path=str(number)) for number, tile in enumerate(tiles)]
        outputs = {
            "path": strings([tile.path.encode() for tile in test]),
            "flags": strings([b""] * rows),
            "probabilities": np.random.default_rng(0).dirichlet([1, 1], rows),
        }
        outputs["fast_probabilities"] = outputs["probabilities"]
        own = table.model_copy(update={"images": table.split("train") + test})
        pipeline = beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner"]))
        slicings = slicings_for([], test)
        with tempfile.TemporaryDirectory() as out:
            return cpu_of(
                lambda: analyse(pipeline, model, lambda _: [outputs], own, None, slicings, out)
            )

    cost(100)  # For the imports.
    print(f"TFMA, for each test tile: {(cost(count + 100) - cost(100)) / count:.2f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=224, help="smaller tiles, and so more of them")
    side = parser.parse_args().side
    with tempfile.TemporaryDirectory() as scratch:
        steps(Path(scratch), side)
        if side == 224:
            set_environment()
            metrics(Path(scratch, "all"))
            networks(Path(scratch), "default")
            networks(Path(scratch), "quick")
