"""The signatures beside their peers, on held-out images, one at a time and in batches.

All take turns in each round, so that a slow minute on the machine is slow for all.
"""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from bench import Bench, Cells, ratio_cells, require
from contenders import Contender, in_process, joined, over_grpc
from measuring import peak_gigabytes, serving
from PIL import Image

from histoline.model.export.info import ModelInfo
from histoline.model.export.tensors import Arrays
from histoline.model.hardware import has_quick_bfloat16
from histoline.model.heads.dense import DenseHead
from histoline.pipeline.sweeps.trial import train_on
from histoline.review.finished_run import FinishedRun

ROUNDS = 5
MOST_LOST_BY_FAST = 0.01  # Of balanced accuracy, on the whole test split.
# In each round: the images that go in batches, and how many of them also go alone.
COUNTS = {"tiles": (64, 12), "photos": (8, 4)}
BATCH_SIZES = {"tiles": (8, 16), "photos": (1, 4)}
OURS = "serving_default", "gradcam", "fast", "guided_gradcam"
USUAL_SIZES = {"tiles": (224, 224), "photos": (700, 460)}
# Without the instructions, OpenVINO computes in float32 whatever it is asked.
QUICKEST = "bf16" if has_quick_bfloat16() else "f32"
# A signature, its peer, and the targets for one image and for batches.
ROWS = [
    ("fast", f"OpenVINO {QUICKEST}", (2, 4)),
    ("serving_default", "OpenVINO f32", (2, 2)),
    ("serving_default", "released", (2, 2)),
    ("gradcam", "pytorch-grad-cam", (4, 4)),
]
PEER_KINDS = {"pytorch-grad-cam": "cam", "OpenVINO f32": "f32", f"OpenVINO {QUICKEST}": QUICKEST}
SAME = ", the same network"


@dataclass
class Record:
    """One contender's times, at the size of batch that a trial found quickest for it."""

    contender: Contender
    batch: int
    latencies: list[float] = field(default_factory=list)
    seconds: float = 0
    answers: list[Arrays] = field(default_factory=list)

    @classmethod
    def after_trial(
        cls, contender: Contender, images: list[bytes], sizes: tuple[int, ...]
    ) -> "Record":
        for size in 1, *sizes:  # The first call at each shape prepares it.
            contender.answer(images[:size], size)
        return cls(contender, min(sizes, key=lambda size: contender.answer(images, size)[0]))

    def take_turn(self, images: list[bytes], alone: int) -> None:
        self.latencies += [self.contender.answer([each], 1)[0] for each in images[:alone]]
        seconds, answers = self.contender.answer(images, self.batch)
        self.seconds += seconds
        self.answers.append(answers)

    def __str__(self) -> str:
        median, high = 1000 * np.percentile(self.latencies, (50, 95))
        rate = len(joined(self.answers)["probabilities"]) / self.seconds
        memory = peak_gigabytes(self.contender.pid)
        return f"{median:.0f} / {high:.0f} ms; {rate:.1f}/s; {memory:.1f} GB"


def signatures(name: str, bench: Bench) -> Iterator[Cells]:
    count, alone = COUNTS[name]
    finished = bench.finished(name)
    trial, timed = (held_out(finished, split) for split in ("validation", "test"))
    with contextlib.ExitStack() as stack:
        records = {
            title: Record.after_trial(contender, trial[:count], BATCH_SIZES[name])
            for title, contender in _start(name, bench, stack).items()
        }
        for images in itertools.islice(itertools.batched(timed, count), ROUNDS):
            for record in records.values():
                record.take_turn(list(images), alone)
        stored = finished.metrics.model_dump()
        whole, fast = stored["overall"], (stored["fast"] or stored)["overall"]
        lost = whole["balanced_accuracy"] - fast["balanced_accuracy"]
        yield from ([title, str(record)] for title, record in records.items())
        for ours, theirs, targets in ROWS:
            is_accurate = ours != "fast" or lost <= MOST_LOST_BY_FAST
            cells = [f"`{ours}`, {name}", theirs]
            for ratio, target in zip(_ratios(records[ours], records[theirs]), targets, strict=True):
                cells += ratio_cells(ratio, target, is_accurate=is_accurate)
            if same := records.get(theirs + SAME):
                cells += [f"{SAME[2:]}: {ratio:.2f}x" for ratio in _ratios(records[ours], same)]
            yield cells
        deferred = joined(records["fast"].answers)["deferred"].mean()
        yield [f"`fast` deferred {deferred:.0%} of the timed {name}"]
        yield from ([line] for line in _agreement(records))


def held_out(finished: FinishedRun, split: str) -> list[bytes]:
    images = sorted(finished.inventory().images, key=lambda image: image.digest)
    return [Path(image.location).read_bytes() for image in images if image.split == split]


def _start(name: str, bench: Bench, stack: contextlib.ExitStack) -> dict[str, Contender]:
    finished = bench.finished(name)
    head, own = _write_head(finished, bench.scratch), ModelInfo.read(finished.saved_model())
    ours = stack.enter_context(serving(finished.workspace.root))
    released = stack.enter_context(serving(bench.released_workspace(name), bench.released))
    networks = {
        "": ("usual", head, *USUAL_SIZES[name]),
        SAME: ("own", head, own.input_size.width, own.input_size.height),
    }
    peers = {
        title + ending: stack.enter_context(in_process(kind, *network))
        for title, kind in PEER_KINDS.items()
        for ending, network in networks.items()
    }
    signatures = {signature: over_grpc(ours, signature) for signature in OURS}
    return signatures | {"released": over_grpc(released, "serving_default")} | peers


def _write_head(finished: FinishedRun, folder: Path) -> Path:
    """The fit is exact, so the stored features give the served head again."""
    head = train_on(finished.config, finished.inventory(), finished.workspace.cache, folder).head
    assert isinstance(head, DenseHead)
    np.savez(file := folder / "head.npz", mean=head.mean, weights=head.layers[0][0])
    return file


def _ratios(ours: Record, theirs: Record) -> tuple[float, float]:
    """For one image, and for batches."""
    alone = float(np.median(theirs.latencies) / np.median(ours.latencies))
    return alone, theirs.seconds / ours.seconds


def _agreement(records: dict[str, Record]) -> Iterator[str]:
    """The peers shrink an image for the second member in another way, so they differ a little."""
    expected = joined(records["gradcam"].answers)
    for title in (each for each in records if each in OURS or each.endswith(SAME)):
        found = joined(records[title].answers)
        gaps = np.abs(found["probabilities"] - expected["probabilities"]).max(axis=1)
        same = np.mean(found["probabilities"].argmax(1) == expected["class_index"])
        require(same >= 0.85, f"{title} gives the same class for only {same:.0%}")
        note = f"{title}: the same class for {same:.1%}, a median gap of {np.median(gaps):.0e}"
        if (maps := found.get("map")) is not None:
            likeness = np.median(list(map(_likeness, expected["classic_heatmap"], maps)))
            require(likeness > 0.9, f"{title} draws other maps")
            note += f", and a median correlation of {likeness:.3f} between maps"
        yield note


def _likeness(ours: np.ndarray, theirs: np.ndarray) -> float:
    enlarged = Image.fromarray(ours).resize(theirs.shape[::-1], Image.Resampling.BILINEAR)
    if not ours.any() or not theirs.any():
        return float(ours.any() == theirs.any())
    return float(np.corrcoef(np.asarray(enlarged).ravel(), theirs.ravel())[0, 1])
