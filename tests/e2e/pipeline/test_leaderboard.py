"""The ranking and its noise, on results whose truth is known."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from histoline.cli.commands.runs import show_runs
from histoline.common.display import Display
from histoline.evaluation.report.predictions import VALIDATION_FILE, write_predictions
from histoline.evaluation.scores import score
from histoline.evaluation.uncertainty import Intervals
from histoline.model.export.info import ModelInfo
from histoline.pipeline.sweeps.board import Board, Row, board_of
from histoline.pipeline.sweeps.publishing import OF_ROWS
from histoline.pipeline.sweeps.records import RESULT_FILE, Entry, Index, Result
from histoline.serving.rollback import roll_back
from histoline.serving.versions import list_versions
from histoline.settings.config import load_config
from made_runs import DATA, cohort, cut_off, printed, write_run, wrong_in
from support import open_page, read_csv, record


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


@pytest.fixture(scope="module")
def three_runs(two_versions, tmp_path_factory):
    """A workspace whose best run was refused. The next is served, after the third."""
    root, inventory = tmp_path_factory.mktemp("three"), cohort(patients=4)
    base = shutil.copytree(two_versions, root / "serving" / "histoline")
    older, newer = (ModelInfo.read(version).model_id for version in list_versions(base))
    write_run(root / "runs/1", inventory, wrong_in(0.3), model_id=older)
    write_run(root / "runs/2", inventory, wrong_in(0.2), "model.views=2", model_id=newer)
    strict = "model.views=3", "gate.min_balanced_accuracy=1"
    write_run(root / "runs/3", inventory, wrong_in(0.1), *strict)
    return root


@pytest.fixture
def gated(three_runs, tmp_path):
    return shutil.copytree(three_runs, tmp_path / "my work #1")


def states(root):
    show(root)
    return [(row["model"], row["state"]) for row in read_csv(root / "board.csv")]


def test_refused_and_served_models_are_marked_and_neither_is_offered(gated, capfd):
    marks = [("model.views=3", "refused"), ("model.views=2", "served"), ("default", "not served")]
    assert states(gated) == marks
    said, table = capfd.readouterr().out, read_csv(gated / "board.csv")
    assert all(re.search(rf"{name} +{state} ", said) for name, state in marks)
    assert "To push" not in said
    assert "test images" not in said + "".join(table[0])
    assert "too small to conclude" in said
    assert "too small to conclude" in table[0]["warning"]
    assert table[0]["report"] == str(gated / "runs/3/report.html")
    assert table[0]["report"] in said
    roll_back(gated / "serving" / "histoline")
    assert [state for _, state in states(gated)] == ["refused", "rolled back", "served"]
    assert "To push" not in capfd.readouterr().out


def test_the_best_row_that_may_be_pushed_is_offered_with_its_data(gated, capfd):
    shutil.rmtree(gated / "serving")
    show(gated)
    (command,) = re.findall(r"To push row 2: (.*)", capfd.readouterr().out)
    config = str(gated / "runs/2/config.yaml")
    assert shlex.split(command)[2:] == [DATA, "--out", str(gated), "--config", config]


def test_the_rows_are_each_recipes_last_run_and_the_served_model(gated):
    inventory = cohort(patients=4)
    write_run(gated / "runs/4", inventory, wrong_in(0.1), "model.views=3", model_id="3")
    write_run(gated / "runs/0", inventory, wrong_in(0), "model.views=2")
    write_run(gated / "runs/5", inventory, wrong_in(0.6), "model.views=2")
    assert states(gated) == [
        ("model.views=3", "not served"),
        ("model.views=2 (run 2)", "served"),
        ("default", "not served"),
        ("model.views=2 (run 5)", "refused"),
    ]


def test_an_earlier_splits_board_offers_nothing(gated, capfd):
    shutil.rmtree(gated / "serving")
    write_run(gated / "runs/4", cohort(patients=5), wrong_in(0.6), "model.views=2")
    assert len(show(gated)) == 4
    assert "To push" not in capfd.readouterr().out


def test_links_lead_to_the_reports_from_wherever_the_page_is(gated, browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a/b/c").mkdir(parents=True)
    (tmp_path / "link").symlink_to("a/b/c")
    for place in gated / "board.html", Path("a/b/board.html"), Path("link/board.html"):
        show_runs(Path(gated.name), None, None, place, Display())
        page = open_page(browser, place.absolute(), 360)
        assert page.locator(".state").all_inner_texts() == ["refused", "served", "not served"]
        assert "too small to conclude" in page.inner_text(".caveat")
        page.get_by_role("link", name="report").first.click()
        assert page.inner_text("h1") == "Not blessed"


def sweep_in_folds(root, columns):
    """Two recipes, which `gated` has run on the first column's data, and a run with no result."""
    right, entries = np.arange(400) % 10, []
    for row, views, good in ("<b>three</b> views", 3, 9), ("two views", 2, 8):
        for seed in 0, 1:
            made = entry(root / "sweeps" / str(views), "run", right < good - seed, seed=seed)
            folder = f"sweeps/{views}/{made.folder}"
            config = load_config("default", [f"model.views={views}"])
            (root / folder / "config.yaml").write_text(config.to_yaml(DATA))
            entries += [
                Entry(row=row, column=column, seed=seed, data=data, folder=folder)
                for column, data in zip(columns, [DATA, *columns[1:]], strict=True)
            ]
    entries.append(Entry(row="late", column=columns[0], seed=0, data=DATA))
    Index(name="views", folds=5, entries=entries).write(root / "sweeps/views.json")


def test_a_sweep_in_folds_is_marked_fits_a_phone_and_prints_whole(gated, browser, capfd):
    columns = [f"breakhis_at_magnification_{number}" for number in range(7)]
    sweep_in_folds(gated, columns)
    show_runs(gated, "views", None, gated / "board.html", Display())
    said = capfd.readouterr().out
    assert "The leader was refused" in said
    assert "To push" not in said
    assert "1 more run has no result" in said
    page = open_page(browser, gated / "board.html", 360)
    assert "1. <b>three</b> views" in page.inner_text(".ranking")
    assert page.locator(".state").all_inner_texts() == ["refused", "served"]
    assert cut_off(page, "th:has-text('Recall')") == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    text = printed(page, gated / "board.pdf")
    assert text.count("Specificity") >= len(columns)
    for words in "5 folds", "1 run has no result", "not started":
        assert words in text


def test_an_earlier_table_without_states_is_still_replaced(gated):
    (gated / "board.csv").write_text(",".join([*OF_ROWS, "32 test images: validation"]) + "\n")
    assert len(show(gated)) == 3


@pytest.mark.parametrize(
    ("behind", "noise", "words"),
    [
        (0.01204, 0.01196, "by 1.204 points in validation. That exceeds the noise of 1.196"),
        (0.0003, 0.02, "by 0.03 points"),
        (0, 0.02, "a and b are level"),
    ],
)
def test_a_lead_is_told_apart_from_its_noise_and_from_none(behind, noise, words):
    rows = [Row("a", rank=1), Row("b", rank=2, behind=behind, noise=noise)]
    assert words in Board("", Path(), None, {}, rows, []).verdict
