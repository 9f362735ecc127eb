"""Whole commands, beside the same in the first release."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from bench import Bench, Cells, ratio_cells
from contenders import over_grpc
from learning import details
from measuring import ROOT, Measurement, measure, peak_gigabytes, serving

from histoline.imaging.files import find_images

# A command of a few seconds is timed this often, in turn with the other, for the median.
REPEATS = 3


def against_released(bench: Bench) -> Iterator[Cells]:
    ours, theirs = bench.train("tiles"), bench.train_released("tiles")
    ratio = theirs.measured.seconds / ours.measured.seconds
    yield ["`run`, tiles", str(ours), str(theirs), *ratio_cells(ratio, 2)]
    yield details("tiles", ours)
    roots = ROOT, bench.released
    demos = [measure("demo", "--out", bench.scratch / f"demo-{r.name}", root=r) for r in roots]
    yield _row("`demo`", demos, 2)
    workspaces = bench.finished("tiles").workspace.root, bench.released_workspace("tiles")
    image, pairs = find_images(bench.data("tiles"))[0], list(zip(workspaces, roots, strict=True))
    starts = _medians([[_first_answer(image, *each) for each in pairs] for _ in range(REPEATS)])
    yield _row("`serve`, until it answers", starts, 3)
    yield ["its memory", *ratio_cells(starts[1].gigabytes / starts[0].gigabytes, 2)]
    rounds = [
        [measure("predict", image, "--model", workspace, root=root) for workspace, root in pairs]
        for _ in range(REPEATS)
    ]
    yield _row("`predict --model`, one tile", _medians(rounds), 3)


def _first_answer(image: Path, workspace: Path, root: Path) -> Measurement:
    started = time.monotonic()
    with serving(workspace, root) as server:
        over_grpc(server, "serving_default").answer([image.read_bytes()], 1)
        return Measurement(time.monotonic() - started, peak_gigabytes(server[0]), "")


def _medians(rounds: list[list[Measurement]]) -> list[Measurement]:
    figures = [[(each.seconds, each.gigabytes) for each in pair] for pair in rounds]
    return [
        Measurement(seconds, gigabytes, "") for seconds, gigabytes in np.median(figures, 0).tolist()
    ]


def _row(title: str, pair: list[Measurement], target: float) -> Cells:
    ours, theirs = pair
    return [title, str(ours), str(theirs), *ratio_cells(theirs.seconds / ours.seconds, target)]
