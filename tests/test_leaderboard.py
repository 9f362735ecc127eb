"""The ranking and its noise, on results whose truth is known."""

import json
import shutil

import numpy as np
import pytest
import yaml

from histoline.components.evaluation.scores import score
from histoline.components.evaluation.uncertainty import Intervals
from histoline.components.report.predictions import VALIDATION_FILE, write_predictions
from histoline.pipeline.commands.runs import show_runs
from histoline.pipeline.display import Display
from histoline.pipeline.sweeps.board import board_of
from histoline.pipeline.sweeps.records import RESULT_FILE, Entry, Index, Result
from support import read_csv, record


def entry(root, row, is_right, *, seed=0, per_patient=10, test=0.5, count=2):
    """A run whose validation images are right where `is_right`."""
    folder, patients = root / f"{row}{seed}", np.arange(len(is_right)) // per_patient
    classes = list("abcdefgh"[:count])
    folder.mkdir(parents=True)
    labels, called = (
        patients % count,
        np.eye(count)[np.where(is_right, patients, patients + 1) % count],
    )
    images = [record(f"{n}.png", classes[p % count], group=str(p)) for n, p in enumerate(patients)]
    write_predictions(folder / VALIDATION_FILE, classes, zip(images, called.tolist(), strict=True))
    scores = score(labels, called, classes, None)
    result = Result(
        classes=classes,
        protocol="group",
        protocol_note="",
        validation_balanced_accuracy=scores.balanced_accuracy,
        test=scores.model_copy(update={"balanced_accuracy": test}),
        intervals=Intervals(patients=1, accuracy=(0, 1), balanced_accuracy=(0, 1)),
        training_seconds=1,
        multiply_adds=1,
    )
    (folder / RESULT_FILE).write_text(result.model_dump_json())
    return Entry(row=row, column="data", seed=seed, data="data", folder=folder.name)


def standings(root, entries):
    return {row.name: row.standing for row in board_of(Index(name="", entries=entries), root).rows}


def test_the_test_figure_never_ranks_and_a_row_that_lacks_a_seed_is_not_ranked(tmp_path):
    right = np.arange(400) % 10
    entries = [entry(tmp_path, "poor", right < 6, seed=seed, test=1) for seed in (0, 1)]
    entries += [entry(tmp_path, "good", right < 9, seed=seed, test=0) for seed in (0, 1)]
    entries += [entry(tmp_path, "lucky", right < 10)]
    expected = [("good", "leads"), ("poor", "beyond noise"), ("lucky", "incomplete")]
    assert list(standings(tmp_path, entries).items()) == expected


def test_a_lead_that_one_patient_makes_is_noise_however_many_seeds_repeat_it(tmp_path):
    images = np.arange(1000)
    entries = [
        entry(tmp_path, row, images >= wrong, seed=seed, per_patient=100)
        for row, wrong in [("first", 0), ("second", 100)]
        for seed in range(10)
    ]
    assert standings(tmp_path, entries)["second"] == "within noise"


@pytest.mark.parametrize(("count", "patients"), [(2, 16), (8, 16), (8, 11), (2, 4)])
def test_equal_recipes_are_rarely_told_apart(tmp_path, count, patients):
    random, alarms = np.random.default_rng(0), 0
    for trial in range(100):
        root = tmp_path / str(trial)
        rates = {row: np.repeat(random.beta(4, 1, patients), 10) for row in ("one", "two")}
        entries = [
            entry(root, row, random.random(len(r)) < r, count=count) for row, r in rates.items()
        ]
        alarms += "beyond noise" in standings(root, entries).values()
    assert 1 <= alarms <= 9


def test_with_one_patient_in_each_class_the_noise_is_unknown(tmp_path):
    entries = [entry(tmp_path, row, np.arange(20) % 10 < n) for row, n in [("one", 9), ("two", 3)]]
    assert standings(tmp_path, entries)["two"] == "noise unknown"


def show(root):
    show_runs(root, None, root / "board.csv", None, Display())
    return [(row["model"], row["standing"]) for row in read_csv(root / "board.csv")]


def spoil(file, how):
    content = file.read_bytes()
    file.unlink()
    if how != "missing":
        file.write_bytes({"empty": b"", "cut": content[:40], "junk": bytes(range(256))}[how])


@pytest.fixture
def two_runs(demo, tmp_path):
    first, second = (shutil.copytree(demo.folder, tmp_path / "runs" / name) for name in "12")
    config = yaml.safe_load((second / "config.yaml").read_text())
    config["training"]["seed"] = 9
    (second / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return first, second


def test_equal_runs_whose_runner_timed_no_step_share_a_row(two_runs, tmp_path):
    shutil.copy(two_runs[0] / "config.yaml", two_runs[1])
    for file in tmp_path.glob("runs/*/metrics.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"timings": {}}))
    assert show(tmp_path) == [("default", "leads")]


@pytest.mark.parametrize("how", ["missing", "empty", "cut", "junk"])
@pytest.mark.parametrize("name", ["metrics.json", "config.yaml", "splits.csv", VALIDATION_FILE])
def test_a_runs_damaged_file_is_named_and_costs_no_other_run(two_runs, tmp_path, capfd, name, how):
    spoil(two_runs[1] / name, how)
    kept = [("training.seed=9", "noise unknown")] if name == VALIDATION_FILE else []
    assert show(tmp_path) == [("default", "leads"), *kept]
    assert str(two_runs[1] / name) in capfd.readouterr().err


@pytest.mark.parametrize("how", ["empty", "cut", "junk"])
@pytest.mark.parametrize("name", [f"b0/{RESULT_FILE}", f"b0/{VALIDATION_FILE}", "sweeps/b.json"])
def test_a_sweeps_damaged_file_is_named_and_costs_no_other_run(tmp_path, capfd, name, how):
    right = np.arange(100) % 10
    entries = [entry(tmp_path, "a", right < 9), entry(tmp_path, "b", right < 6)]
    Index(name="a", entries=entries).write(tmp_path / "sweeps/a.json")
    Index(name="b", entries=entries[1:]).write(tmp_path / "sweeps/b.json")
    spoil(tmp_path / name, how)
    assert show(tmp_path)[0] == ("a", "leads")
    assert f"{tmp_path / name} is damaged" in "".join(capfd.readouterr())
