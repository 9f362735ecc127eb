"""`histoline sweep` and `histoline runs`."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from forking import forked
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.common.spreadsheet import write_csv
from histoline.datasets.names import read_name
from histoline.pipeline.sweeps import running
from histoline.pipeline.sweeps.plan import SWEEPS, plan_sweep
from histoline.pipeline.sweeps.records import Entry, Index
from histoline.pipeline.workspace import Workspace
from histoline.settings.config import PRESETS, Config, load_config
from support import HISTOLINE, histoline, open_page, read_csv, run_pipeline, wait_until

SWEEP = """
data:
  by case: DATA
  "=by <b>image</b>": {path: DATA, split.by: image, weight: 3}
models:
  pair: {model.members: "lenet5,small_cnn", model.weights: random, model.min_side: 64}
grid: {model.head: [linear, logistic]}
seeds: 2
ablate: true
"""


def sweep(folder, text, data, *words):
    (folder / "trials.yaml").write_text(text.replace("DATA", str(data)))
    return histoline("sweep", folder / "trials.yaml", "--out", folder / "out", *words)


def entries(folder):
    return json.loads((folder / "out" / "sweeps" / "trials.json").read_text())["entries"]


def result(folder, entry):
    return json.loads((folder / "out" / entry["folder"] / "result.json").read_text())


def planned(tmp_path, text):
    (tmp_path / "file.yaml").write_text(text)
    return plan_sweep(str(tmp_path / "file.yaml"), None, [])


@pytest.fixture(scope="module")
def swept(tmp_path_factory, small_data):
    folder = tmp_path_factory.mktemp("sweep")
    done = sweep(folder, SWEEP, small_data)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder


def test_runs_share_their_features_and_nothing_is_pushed(swept):
    assert len({entry["folder"] for entry in entries(swept)}) == 2 * 2 * 3 * 2
    # A random start differs by seed, so each member has two sets of features.
    altered = {file.name for file in swept.glob("out/pipeline/images/*/*")}
    features = swept.glob("out/pipeline/features/*/*/*")
    assert sum(file.name not in altered for file in features) == 2 * 2 * 120
    assert not (swept / "out" / "serving").exists()


def test_the_leaderboard_ranks_by_the_weighted_validation_average(swept):
    shown = forked("runs", swept / "out", "--csv", swept / "board.csv")
    table = read_csv(swept / "board.csv")
    assert [line["rank"] for line in table] == list("123456")
    averages = [float(line["validation"]) for line in table]
    assert averages == sorted(averages, reverse=True)
    for line in table:
        own = [entry for entry in entries(swept) if entry["row"] == line["model"]]
        figures = [result(swept, entry)["validation_balanced_accuracy"] for entry in own]
        assert float(line["validation"]) == pytest.approx(np.average(figures, weights=[1, 1, 3, 3]))
        assert float(line["by case: validation sd"]) == pytest.approx(np.std(figures[:2], ddof=1))
        assert "'=by <b>image</b>: validation" in line
        assert line["model"] in shown.stdout


def test_the_leaderboards_page_fits_a_phone_and_keeps_names_as_text(swept, browser):
    forked("runs", swept / "out", "--html", swept / "board.html")
    page = open_page(browser, swept / "board.html", 375)
    assert "=by <b>image</b>" in page.inner_text(".ranking thead")
    assert page.locator(".ranking tbody tr").count() == 6
    assert "may overstate" in page.inner_text(".caveat")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


@pytest.mark.slow
def test_a_sweeps_run_is_what_the_pipeline_makes_of_its_config(swept, small_data, tmp_path):
    entry = next(e for e in entries(swept) if e["row"] == "model.head=logistic" and e["seed"] == 1)
    folder = swept / "out" / entry["folder"]
    run = run_pipeline(small_data, tmp_path, model=["--config", folder / "config.yaml"])
    for name in "predictions.csv", "validation.csv":
        ours, theirs = read_csv(folder / name), run.table(name)
        assert [row["path"] for row in ours] == [row["path"] for row in theirs]
        both = [[float(row["p_lesion"]) for row in rows] for rows in (ours, theirs)]
        np.testing.assert_allclose(*both, atol=1e-4)
    assert run.metrics["verdict"]["chosen_on_test"]  # The other seed validated on them.
    assert "no untouched test set" in (run.folder / "report.html").read_text()
    listed = forked("runs", tmp_path).stdout
    assert "model.head=logistic" in listed
    assert f"{100 * result(swept, entry)['validation_balanced_accuracy']:.1f} (" in listed


FOLDS = """
data: DATA
set: {model.min_side: 64, model.weights.lenet5: random}
grid: {model.members: [alexnet, nowhere.build, lenet5]}
folds: 3
"""


def test_folds_test_each_image_once_and_a_failing_run_stops_no_other(small_data, tmp_path):
    done = sweep(tmp_path, FOLDS, small_data)
    assert done.returncode == 2
    assert "2 of 3 runs failed" in done.stderr
    assert "no untouched test set" in done.stdout
    no_weights, no_module, good = entries(tmp_path)
    assert "no pretrained weights" in no_weights["error"]
    assert "Could not import" in no_module["error"]
    rows = read_csv(tmp_path / "out" / good["folder"] / "predictions.csv")
    assert len(rows) == len({row["path"] for row in rows}) == 120
    recalls = [
        np.mean([r["predicted"] == name for r in rows if r["label"] == name])
        for name in ("lesion", "normal")
    ]
    assert result(tmp_path, good)["test"]["balanced_accuracy"] == pytest.approx(np.mean(recalls))


@pytest.mark.slow
def test_folds_by_a_column_give_each_values_own_figures(small_data, tmp_path):
    files = sorted(small_data.rglob("*.png"))
    sites = {str(f): "North" if int(read_name(f.name).group[4:]) % 2 else "South" for f in files}
    rows = ([file, Path(file).parent.name, site] for file, site in sites.items())
    write_csv(manifest := tmp_path / "sites.csv", ["path", "label", "site"], rows)
    model = "model.members: lenet5, model.weights: random, model.min_side: 64"
    done = sweep(tmp_path, f"data: DATA\nset: {{{model}}}\nfolds_by: site", manifest)
    assert done.returncode == 0, done.stdout + done.stderr
    (entry,) = entries(tmp_path)
    tested = read_csv(tmp_path / "out" / entry["folder"] / "predictions.csv")
    for site in "North", "South":
        right = [row["predicted"] == row["label"] for row in tested if sites[row["path"]] == site]
        own = result(tmp_path, entry)["held_out"][f"site={site}"]
        assert (own["count"], own["accuracy"]) == (len(right), pytest.approx(np.mean(right)))


@pytest.mark.slow
def test_in_a_workspace_a_sweep_spares_the_test_patients(small_data, tmp_path):
    first = run_pipeline(small_data, tmp_path / "out", "split.seed=4")
    text = "data: DATA\nmodels: [quick]\ngrid: {model.min_side: [64, 80]}\nfolds: 3"
    assert "test patients were left out" in sweep(tmp_path, text, small_data).stdout
    folder = tmp_path / "out" / entries(tmp_path)[1]["folder"]
    others = {row["group"] for row in first.table("splits.csv") if row["split"] != "test"}
    for name in "predictions.csv", "validation.csv":
        assert {row["group"] for row in read_csv(folder / name)} == others
    run = run_pipeline(small_data, tmp_path / "out", model=["--config", folder / "config.yaml"])
    assert run.table("splits.csv") == first.table("splits.csv")
    assert (run.folder != first.folder, run.metrics["verdict"]["chosen_on_test"]) == (True, False)


@pytest.mark.slow
def test_a_killed_sweep_resumes_and_an_edited_image_is_noticed(small_data, tmp_path):
    data = shutil.copytree(small_data, tmp_path / "data")
    (tmp_path / "trials.yaml").write_text(SWEEP.replace("DATA", str(data)))
    with subprocess.Popen(
        [*HISTOLINE, "sweep", tmp_path / "trials.yaml", "--out", tmp_path / "out"]
    ) as process:
        wait_until(lambda: len(list(tmp_path.glob("out/sweeps/runs/*/result.json"))) >= 3)
        process.send_signal(signal.SIGKILL)
    assert "no result yet" in forked("runs", tmp_path / "out").stdout
    early = {f: f.stat().st_mtime_ns for f in tmp_path.glob("out/sweeps/runs/*/result.json")}
    assert sweep(tmp_path, SWEEP, data).returncode == 0
    assert all(file.stat().st_mtime_ns == time for file, time in early.items())
    before = {entry["folder"] for entry in entries(tmp_path)}
    assert len(before) == 24
    min(data.rglob("*.png")).unlink()
    assert sweep(tmp_path, SWEEP, data).returncode == 0
    assert not before & {entry["folder"] for entry in entries(tmp_path)}


def test_a_setting_that_changes_the_test_makes_a_column_and_never_a_row(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: quick\nsplit: {by: image, seed: 7}")
    grid = "grid: {split.fractions: [60/20/20, [30, 10, 60]], model.views: [1, 2]}"
    runs = planned(tmp_path, f"data: [tiles]\nmodels: [mine.yaml, default]\n{grid}")
    assert {run.column for run in runs} == {
        "tiles, split.fractions=60/20/20",
        "tiles, split.fractions=30+10+60",
    }
    assert len({run.row for run in runs}) == 4
    assert {(run.config.split.by, run.config.split.seed) for run in runs} == {("group", 0)}
    assert (runs[0].data, runs[0].config.model.members) == (
        str(tmp_path / "tiles"),
        ("efficientnet_b0",),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: a\nseed: 3", "seed: Extra inputs"),
        ("data: a\ngrid: {training.seed: [1, 2]}", "sets training.seed itself"),
        ("seeds: 3", "data: Field required"),
        ("data: a\ngrid: {model.heads: [svc]}", "Did you mean model.head"),
        ("data: a\nmodels: [acurate]", "or a preset: accurate"),
        ("data: a\nmodels: [file.yaml]", "data is a section"),
        ("data: a\nseeds: 999999999999", "over 20,000 runs"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        planned(tmp_path, text)


def test_the_papers_presets_and_sweeps():
    stacks = [load_config(name) for name in PRESETS if name.startswith("stack_")]
    assert len({(each.model.members, each.head) for each in stacks}) == 16
    best = load_config("stack_4c")
    assert best.model.members == ("densenet121", "inception_v3", "mobilenet_v2")
    assert (best.head, best.training.unfreeze, best.augmentation.count) == (
        "random_forest",
        "all",
        10,
    )
    sweeps = {name: plan_sweep(name, None, []) for name in SWEEPS}
    assert all(isinstance(run.config, Config) for runs in sweeps.values() for run in runs)
    assert len({run.row for run in sweeps["paper_a"]}) == 2 * 4 + 14
    assert len({run.row for run in sweeps["paper_b"]}) == 13 + 16
    weights = {run.column: run.weight for run in sweeps["paper_b"]}
    assert weights["BACH"] == sum(weights.values()) / 2
    singles = {r.column: r.config.head for r in sweeps["paper_b"] if r.row == "vgg16"}
    assert (singles["BACH"], singles["BreakHis"]) == ("fine_grained", "coarse")


def test_every_run_that_took_the_process_down_goes_last(tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def killed_by_the_big_one(run, *_):
        if "b3" in run.row:
            raise Killed
        reached.append(run.seed)
        raise InputError("no data")

    reached = []
    runs = planned(tmp_path, "data: a\ngrid: {model.members: [b3, b0]}\nseeds: 2")
    monkeypatch.setattr(running, "_result", killed_by_the_big_one)
    for _ in range(3):
        index = Index(
            name="x", entries=[Entry.model_validate(r, from_attributes=True) for r in runs]
        )
        with pytest.raises(Killed):
            running._run_each(runs, index, Workspace(tmp_path), Display())
    assert reached == [0, 1]
