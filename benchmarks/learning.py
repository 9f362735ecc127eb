"""From a folder to a model, beside the same job in other tools, on the same splits."""

import time
from collections.abc import Iterator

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

# timm gets the time of the shortest of these schedules that reaches the accuracy.
TIMM_EPOCHS = 2, 4
TUNING = "model.members=b0", "training.unfreeze=all", "model.head=softmax", "training.epochs=1"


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
    ours = run(bench.data("tiles"), bench.scratch / "tuned", "split.by=image", *TUNING)
    steps = list(ours.metrics["timings"])
    later = steps[steps.index("Trainer") + 1 :]
    seconds = ours.measured.seconds - sum(ours.metrics["timings"][n]["seconds"] for n in later)
    accuracy = ours.metrics["training"]["validation_balanced_accuracy"]
    splits = write_splits(bench.finished("tiles").inventory(), bench.scratch / "splits.tsv")
    peer_python()
    for planned in TIMM_EPOCHS:
        started = time.time()
        theirs = _peer("fine_tune.py", splits, planned, accuracy)
        epochs = [list(map(float, line.split())) for line in theirs.output.splitlines()]
        best, taken = max(each for _, each in epochs), epochs[-1][0] - started
        yield ["timm: " + ", ".join(f"{each:.1%} at {at - started:.0f} s" for at, each in epochs)]
        if best >= accuracy - 1e-6:
            break
    yield [
        "fine-tuning B0, tiles",
        "timm, all layers",
        f"{seconds:.0f} s, {ours.measured.gigabytes:.1f} GB; {accuracy:.1%} in 1 epoch",
        f"{taken:.0f} s, {theirs.gigabytes:.1f} GB; {best:.1%} in {len(epochs)} epochs",
        *ratio_cells(taken / seconds, 2, bound="over " if best < accuracy - 1e-6 else ""),
    ]
    (history,) = ours.metrics["training"]["histories"].values()
    yield [f"Histoline's epoch took {history['seconds']:.0f} s, tracing and validation included"]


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
