"""From a folder to a model, beside the same job in other tools, on the same splits."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import (
    PEER_ENVIRONMENT,
    PEERS,
    Bench,
    Cells,
    peer_python,
    ratio_cells,
    write_splits,
)
from measuring import Measurement, Run, measure_command, run

from histoline.model.export.info import ModelInfo

# Each side gets the time of the shortest of these schedules that passes the frozen model.
SCHEDULES = 1, 2, 4, 8
# The best of these on the short network, which is quick to try, serves for the whole one too.
RATES = 1e-3, 3e-3
# No longer schedule is tried after one that fails in this many times Histoline's time.
PATIENCE = 4


def pushing(bench: Bench) -> Iterator[Cells]:
    ours, finished = bench.train("crops"), bench.finished("crops")
    splits = write_splits(finished.inventory(), bench.scratch / "splits.tsv")
    own_side = ModelInfo.read(finished.saved_model()).input_size.width
    for network, side, target in ("usual", 224, 2), ("own", own_side, None):
        theirs = _peer("features_and_sklearn.py", network, side, splits, bench.scratch / "ridge")
        yield [
            "folder to pushed model, crops",
            f"timm and scikit-learn, {network} network",
            str(ours),
            f"{theirs}; {float(theirs.output):.1%}",
            *ratio_cells(theirs.seconds / ours.measured.seconds, target),
        ]
    yield details("crops", ours)


def tuning(bench: Bench) -> Iterator[Cells]:
    """Histoline's time runs from its start to its export, and timm's to the end of an epoch."""
    finished = bench.finished("nodes")
    frozen = finished.metrics.training.validation_balanced_accuracy
    splits = write_splits(finished.inventory(), bench.scratch / "splits.tsv")
    yield [f"the frozen default: {frozen:.1%} in validation"]
    for epochs in SCHEDULES:
        ours = _tuned(bench, epochs)
        yield ["Histoline", str(ours)]
        if ours.accuracy > frozen:
            break
    rates: Sequence[float] = RATES
    for network, target in ("own", None), ("usual", 2):
        for epochs in SCHEDULES:
            tried = {rate: _timm(network, splits, rate, epochs, frozen) for rate in rates}
            yield from ([f"timm, {network} network", f"{r:g}", str(t)] for r, t in tried.items())
            best = max(tried, key=lambda rate: tried[rate].accuracy)
            theirs = tried[best]
            if theirs.accuracy > frozen or theirs.seconds > PATIENCE * ours.seconds:
                break
        rates, bound = [best], "" if theirs.accuracy > frozen else "over "
        ratio, is_above = theirs.seconds / ours.seconds, ours.accuracy > frozen
        yield [network, *ratio_cells(ratio, target, bound=bound, is_accurate=is_above)]


@dataclass(frozen=True)
class Reached:
    seconds: float
    accuracy: float
    epochs: int

    def __str__(self) -> str:
        return f"{self.accuracy:.1%} after {self.seconds:.0f} s and {self.epochs} epochs"


def _tuned(bench: Bench, epochs: int) -> Reached:
    settings = f"training.epochs={epochs}", "training.fall_back=false"
    done = run(bench.data("nodes"), bench.scratch / f"tuned-{epochs}", *settings, preset="tuned")
    timings = done.metrics["timings"]
    later = list(timings)[list(timings).index("Trainer") + 1 :]
    seconds = done.measured.seconds - sum(timings[name]["seconds"] for name in later)
    return Reached(seconds, done.metrics["training"]["validation_balanced_accuracy"], epochs)


def _timm(network: str, splits: Path, rate: float, epochs: int, enough: float) -> Reached:
    peer_python()
    started = time.time()
    lines = _peer("fine_tune.py", network, splits, rate, epochs, enough).output.splitlines()
    ended, accuracy = map(float, lines[-1].split())
    return Reached(ended - started, accuracy, len(lines))


def _peer(script: str, *words: object) -> Measurement:
    return measure_command([peer_python(), PEERS / script, *words], **PEER_ENVIRONMENT)


def details(name: str, done: Run) -> Cells:
    metrics = done.metrics
    steps = [f"{n} {t['seconds']:.0f} s" for n, t in metrics["timings"].items() if t["seconds"] > 1]
    cells = [f"`run`, {name}", str(done), ", ".join(steps)]
    if fast := metrics["fast"]:
        cells.append(
            f"`fast` defers {fast['deferred']:.1%}, agrees on {fast['agreement']:.1%}; accuracy "
            f"{fast['overall']['accuracy']:.1%} for {metrics['overall']['accuracy']:.1%}"
        )
    return cells
