"""The signatures beside their peers, on held-out images, one at a time and in batches.

All take turns in each round, so that a slow minute on the machine is slow for all.
"""

import contextlib
import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from bench import HERE, Bench, Cells, ratio_cells, require
from contenders import Contender, in_process, joined, over_grpc
from measuring import measure_command, peak_gigabytes, serving
from PIL import Image

from histoline.common.parallel import CORES
from histoline.model.export.info import ModelInfo
from histoline.model.export.tensors import Arrays
from histoline.review.finished_run import FinishedRun

ROUNDS = 5
MOST_LOST_BY_FAST = 0.003  # Of accuracy, on the whole test split.
# In each round: the images that go in batches, and how many of them also go alone.
COUNTS = {"tiles": (32, 10), "photos": (6, 4)}
BATCH_SIZES = {"tiles": (4, 8, 16), "photos": (1, 3)}
OURS = "serving_default", "gradcam", "fast", "guided_gradcam"
PEER_KINDS = {
    "pytorch-grad-cam": "cam",
    "pytorch-grad-cam, members frozen": "cam_frozen",
    "OpenVINO, float32": "f32",
    "OpenVINO, bfloat16": "bf16",
}
PLAIN = {"Keras GradientTape export": "gradcam", "plain Keras export": "serving_default"}
ROWS = [
    ("gradcam", "pytorch-grad-cam", 5),
    ("gradcam", "pytorch-grad-cam, members frozen", 5),
    ("gradcam", "Keras GradientTape export", 2),
    ("gradcam", "serving_default", round(1 / 1.15, 2)),
    ("serving_default", "plain Keras export", 2),
    ("serving_default", "OpenVINO, float32", None),
    ("fast", "OpenVINO, float32", 2),
    ("fast", "OpenVINO, bfloat16", None),
    ("guided_gradcam", "gradcam", None),
]


@dataclass
class Record:
    """One contender's times, with the settings that a trial found quickest for it."""

    alone: Contender
    batched: tuple[Contender, int]
    latencies: list[float] = field(default_factory=list)
    seconds: float = 0
    answers: list[Arrays] = field(default_factory=list)

    @classmethod
    def after_trial(
        cls, choices: list[Contender], images: list[bytes], sizes: tuple[int, ...]
    ) -> "Record":
        options = list(itertools.product(choices, sizes))
        for contender, size in options:  # The first call at each shape prepares it.
            contender.answer(images[:1], 1)
            contender.answer(images[: 2 * size], size)
        return cls(
            min(choices, key=lambda c: min(c.answer([each], 1)[0] for each in images[:3])),
            min(options, key=lambda option: option[0].answer(images, option[1])[0]),
        )

    def take_turn(self, images: list[bytes], alone: int) -> None:
        self.latencies += [self.alone.answer([each], 1)[0] for each in images[:alone]]
        seconds, answers = self.batched[0].answer(images, self.batched[1])
        self.seconds += seconds
        self.answers.append(answers)

    def __str__(self) -> str:
        median, high = 1000 * np.percentile(self.latencies, (50, 95))
        rate = len(joined(self.answers)["probabilities"]) / self.seconds
        memory = peak_gigabytes(self.batched[0].pid)
        return f"{median:.0f} / {high:.0f} ms; {rate:.1f}/s; {memory:.1f} GB"


def signatures(name: str, bench: Bench) -> Iterator[Cells]:
    count, alone = COUNTS[name]
    finished = bench.finished(name)
    trial, timed = (held_out(finished, split) for split in ("validation", "test"))
    with contextlib.ExitStack() as stack:
        records = {
            title: Record.after_trial(choices, trial[:count], BATCH_SIZES[name])
            for title, choices in _start(finished, bench.scratch / name, stack).items()
        }
        for images in itertools.islice(itertools.batched(timed, count), ROUNDS):
            for record in records.values():
                record.take_turn(list(images), alone)
        stored = finished.metrics.model_dump()
        whole, fast = stored["overall"], stored["fast"]["overall"]
        is_fast_accurate = whole["accuracy"] - fast["accuracy"] <= MOST_LOST_BY_FAST
        for ours, theirs, target in ROWS:
            is_accurate = ours != "fast" or is_fast_accurate
            cells = _compared(records[ours], records[theirs], target, is_accurate)
            yield [f"`{ours}`, {name}", theirs, *cells]
        deferred = joined(records["fast"].answers)["deferred"].mean()
        yield [f"`fast` deferred {deferred:.0%} of the timed {name}"]
        yield from ([line] for line in _agreement(records))


def held_out(finished: FinishedRun, split: str) -> list[bytes]:
    images = sorted(finished.inventory().images, key=lambda image: image.digest)
    return [Path(image.location).read_bytes() for image in images if image.split == split]


def _start(
    finished: FinishedRun, folder: Path, stack: contextlib.ExitStack
) -> dict[str, list[Contender]]:
    measure_command([sys.executable, HERE / "plain_export.py", finished.workspace.root, folder])
    ours = stack.enter_context(serving(finished.workspace.root))
    plain = [
        stack.enter_context(serving(folder / "histoline", TF_NUM_INTRAOP_THREADS=str(threads)))
        for threads in (1, CORES)
    ]
    size = ModelInfo.read(finished.saved_model()).input_size
    model = folder / "head.npz", size.width, size.height
    return (
        {signature: [over_grpc(ours, signature)] for signature in OURS}
        | {title: [over_grpc(each, name) for each in plain] for title, name in PLAIN.items()}
        | {t: [stack.enter_context(in_process(kind, *model))] for t, kind in PEER_KINDS.items()}
    )


def _compared(ours: Record, theirs: Record, target: float | None, is_accurate: bool) -> Cells:
    alone = float(np.median(theirs.latencies) / np.median(ours.latencies))
    batched = theirs.seconds / ours.seconds
    _, goal = ratio_cells(min(alone, batched), target, is_accurate=is_accurate)
    return [str(ours), str(theirs), f"{alone:.2f}x alone, {batched:.2f}x in batches", goal]


def _agreement(records: dict[str, Record]) -> Iterator[str]:
    expected = joined(records["gradcam"].answers)
    for title, record in records.items():
        found = joined(record.answers)
        gap = np.abs(found["probabilities"] - expected["probabilities"]).max()
        same = np.mean(found["probabilities"].argmax(1) == expected["class_index"])
        is_approximate = title in ("fast", "OpenVINO, bfloat16")
        require(same >= 0.8 if is_approximate else gap < 5e-3, f"{title} differs by {gap}")
        note = f"{title}: the same class for {same:.1%}, probabilities within {gap:.0e}"
        if (maps := found.get("map", found.get("classic_heatmap"))) is not None:
            likeness = min(map(_likeness, expected["classic_heatmap"], maps))
            require(likeness > 0.98, f"{title} draws other maps")
            note += f", maps correlated at {likeness:.3f} or more"
        yield note


def _likeness(ours: np.ndarray, theirs: np.ndarray) -> float:
    enlarged = Image.fromarray(ours).resize(theirs.shape[::-1], Image.Resampling.BILINEAR)
    if not ours.any() or not theirs.any():
        return float(ours.any() == theirs.any())
    return float(np.corrcoef(np.asarray(enlarged).ravel(), theirs.ravel())[0, 1])
