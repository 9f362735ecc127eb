"""The commands that have no peer, each on a small input and a large one."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator

import pandas as pd
from bench import Bench, Cells
from learning import details
from measuring import REAL_DATA, ROOT, measure, measure_command, peak_gigabytes, run, serving

from histoline.imaging.files import find_images
from histoline.pipeline.sweeps.records import RESULT_FILE, Index, Result
from histoline.pipeline.workspace import Workspace

HEADS = "linear", "logistic", "svc", "random_forest", "lightgbm"


def commands(bench: Bench) -> Iterator[Cells]:
    subprocess.run(["git", "clone", "--quiet", ROOT, clone := bench.scratch / "clone"], check=True)
    yield ["`setup`", str(measure_command([clone / "run", "setup"]))]
    shutil.rmtree(clone)
    yield ["`--help`", str(measure("--help"))]
    names = "tiles", "crops", "photos"
    workspaces = [bench.finished(name).workspace.root for name in names]
    yield ["`data inspect`", *(str(measure("data", "inspect", bench.data(n))) for n in names)]
    yield ["`run`, unchanged", *(str(bench.rerun(name).measured) for name in names)]
    starts = []
    for workspace in workspaces:
        started = time.monotonic()
        with serving(workspace) as (pid, _):
            starts.append(f"{time.monotonic() - started:.0f} s, {peak_gigabytes(pid):.1f} GB")
    yield ["`serve`, until it answers", *starts]
    firsts = [find_images(bench.data(name))[0] for name in names]
    yield [
        "`predict --model`, one image",
        *(
            str(measure("predict", a, "--model", b))
            for a, b in zip(firsts, workspaces, strict=True)
        ),
    ]


def cohorts(bench: Bench) -> Iterator[Cells]:
    """`evaluate` on new tiles, beside `predict`, which only classifies them."""
    workspace = bench.finished("nodes").workspace.root
    files = find_images(REAL_DATA / "pcam-train")
    for count in 100, 3000:
        cohort = bench.scratch / f"cohort-{count}"
        for file in files[:: len(files) // count]:
            (folder := cohort / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder)
        scored = measure("evaluate", cohort, "--model", workspace, "--out", f"{cohort}-scores")
        bare = measure("predict", cohort, "--model", workspace)
        yield [f"`evaluate`, {count:,} tiles", str(scored), "`predict --model`", str(bare)]


def bags(bench: Bench) -> Iterator[Cells]:
    """The same tiles with their own labels, and with their slides' diagnoses alone."""
    yield details("nodes", bench.train("nodes"))
    rows = pd.read_csv(manifest := bench.data("nodes"))
    rows["label"] = rows.groupby("patient")["label"].transform("max")
    rows["path"] = [manifest.parent / each for each in rows["path"]]
    rows.to_csv(diagnosed := bench.scratch / "diagnosed.csv", index=False)
    settings = "data.label_level=group", "data.positive_class=tumour"
    yield details("nodes, from diagnoses", run(diagnosed, bench.scratch / "bags", *settings))


def heads(bench: Bench) -> Iterator[Cells]:
    """A sweep of the heads, in each model's workspace, where most features are stored."""
    for name in "tiles", "crops", "photos":
        finished = bench.finished(name)
        sweep = {
            "data": str(bench.data(name)),
            "set": {
                "split.by": finished.config.split.by,
                "model.feature_precision": finished.config.model.feature_precision,
            },
            "grid": {"model.head": HEADS},
        }
        (file := bench.scratch / "heads.yaml").write_text(json.dumps(sweep))
        out = bench.scratch / f"sweep-{name}"
        shutil.copytree(finished.workspace.cache / "features", Workspace(out).cache / "features")
        measured = measure("sweep", file, "--out", out)
        index = Index.read(next(out.glob("sweeps/*.json")))
        results = (out / str(entry.folder) / RESULT_FILE for entry in index.entries)
        seconds = [
            Result.model_validate_json(each.read_bytes()).training_seconds for each in results
        ]
        fits = (
            f"{entry.row} {each:.1f} s" for entry, each in zip(index.entries, seconds, strict=True)
        )
        yield [f"`sweep`, {name}", str(measured), *fits]
