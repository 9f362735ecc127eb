"""`evaluate`, and `predict` on a manifest, with real models and servers."""

import json
import shutil

import pytest

from histoline.cli.commands.evaluate import evaluate_cohort
from histoline.cli.files.cohort_folder import KINDS, cohort_folder
from histoline.cli.model_source import ModelSource
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.evaluation.report.metrics import CohortMetrics
from histoline.serving.client import Client
from made_runs import cut_off
from support import ROOT, histoline, noise, open_page, read_csv, serving, wait_until

RELEASED_RUN = next((ROOT / "tests/data/workspace_1/runs").iterdir())


@pytest.fixture
def display(monkeypatch):
    """One that leaves pytest's own streams alone."""
    monkeypatch.setattr(Display, "log_to", lambda *_: None)
    return Display()


@pytest.mark.slow
def test_a_runs_own_data_gives_the_runs_own_test(demo, browser, tmp_path):
    done = histoline(
        "evaluate", demo.workspace / "data", "--model", demo.workspace, "--out", tmp_path
    )
    assert done.returncode == 0, done.stderr
    ours, theirs = json.loads((tmp_path / "metrics.json").read_text()), demo.metrics
    assert ours["slices"].keys() == theirs["slices"].keys()
    for key in "count", "confusion_matrix", "balanced_accuracy", "auc":
        assert ours["overall"][key] == theirs["overall"][key]
    assert ours["overall"]["log_loss"] == pytest.approx(theirs["overall"]["log_loss"], abs=1e-4)
    for key in "flags", "patient_level", "model", "version":
        assert ours[key] == theirs[key]
    assert ours["overall"]["intervals"] == theirs["overall"]["intervals"]
    learnt = [row for row in demo.table("splits.csv") if row["split"] != "test"]
    assert [r["path"] for r in read_csv(tmp_path / "left_out.csv")] == [r["path"] for r in learnt]
    assert ours["overlap"]["patients"] == sorted({row["group"] for row in learnt})
    for row, same in zip(
        read_csv(tmp_path / "predictions.csv"), demo.table("predictions.csv"), strict=True
    ):
        assert (list(row), row["path"]) == (list(same), same["path"])
    page = open_page(browser, tmp_path / "report.html", 375)
    assert learnt[0]["group"] in page.inner_text("main")


def test_a_saved_model_that_always_says_malignant(two_versions, browser, display, tmp_path):
    for seed, label in enumerate(["benign", "benign", "benign", "malignant"]):
        (folder := tmp_path / "data" / label).mkdir(parents=True, exist_ok=True)
        noise(seed).save(folder / f"{seed}.png")
    source, out = ModelSource(None, two_versions / "1", None), tmp_path / "out"
    evaluate_cohort(str(folder.parent), source, out, ["data.positive_class=malignant"], display)
    overall = json.loads((out / "metrics.json").read_text())["overall"]
    assert (overall["recall"], overall["specificity"], overall["accuracy"]) == (1, 0, 0.25)
    assert {row["predicted"] for row in read_csv(out / "predictions.csv")} == {"malignant"}
    page = open_page(browser, out / "report.html", 375)
    assert page.inner_text("h1") == "Balanced accuracy 50.0%"
    assert "benign: 3 of 3 images missed" in page.inner_text("#mistakes")
    assert cut_off(page, "#verdict *") == []


def test_a_server_scores_one_class_and_says_what_it_cannot_check(demo, address, display, tmp_path):
    (data := tmp_path / "data" / "Tumour").mkdir(parents=True)
    for file in sorted((demo.workspace / "data/lesion").iterdir())[:2]:
        shutil.copy(file, data)
    with cohort_folder(out := tmp_path / "out"), pytest.raises(InputError, match="Another command"):
        evaluate_cohort(str(data.parent), ModelSource(address, None, None), out, [], display)
    settings = ["data.label_map.Tumour=lesion", "data.positive_class=normal"]
    evaluate_cohort(str(data.parent), ModelSource(address, None, None), out, settings, display)
    metrics = CohortMetrics.model_validate_json((out / "metrics.json").read_bytes())
    assert (metrics.version, metrics.overall.count) == (demo.metrics["version"], 2)
    assert (metrics.overall.recall, metrics.overall.specificity) == (None, 1)
    assert "A server cannot say" in metrics.protocol_note
    assert "Not tested, for want of images: normal" in (out / "report.html").read_text()
    with cohort_folder(out) as outputs:  # Its own files may be replaced.
        assert outputs.keys() - {"tiling.csv"} == {file.name for file in out.glob("[!.]*")}


@pytest.mark.parametrize("name", KINDS)
def test_no_file_of_a_run_or_a_user_is_replaced(tmp_path, name):
    theirs = RELEASED_RUN / name
    (tmp_path / name).write_bytes(content := theirs.read_bytes() if theirs.exists() else b"<html>")
    with pytest.raises(InputError, match=f"{name} exists"), cohort_folder(tmp_path):
        pass
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]


@pytest.mark.slow
def test_a_new_version_on_the_way_is_never_mixed_in(two_versions, display, tmp_path):
    base = tmp_path / "histoline"
    shutil.copytree(two_versions / "1", base / "1")
    noise().save(image := tmp_path / "a.png")
    with (
        serving(base) as address,
        Client(address) as other,
        pytest.raises(InputError, match="changed from version 1 to 2"),
        ModelSource(address, None, None).one_version(display) as (model, version),
    ):
        assert (version, model.predict([image])[0].version) == ("1", 1)
        shutil.copytree(two_versions / "2", base / ".new").rename(base / "2")
        wait_until(lambda: other.identify()[1] == 2)
        wait_until(lambda: model.predict([image])[0].version != 1, seconds=30)


def test_predict_carries_a_manifests_columns(demo, address, tmp_path):
    shutil.copy(next((demo.workspace / "data/lesion").iterdir()), tmp_path / "a.png")
    manifest, out = tmp_path / "list.csv", tmp_path / "out.csv"
    manifest.write_text("picture,Case,flags\na.png,007,mine\ngone.png,8,\na.png,009,\n")
    words = ["predict", manifest, "--server", address, "--set", "data.columns.path=picture"]
    (stray := tmp_path / "notes.txt").write_text("Scanned on Monday")
    done = histoline(*words, stray, "--csv", out)
    assert (done.returncode, "gone.png" in done.stderr, "notes.txt" in done.stderr) == (
        2,
        True,
        True,
    )
    rows = [(r["path"], r["predicted"], r["Case"], r["manifest_flags"]) for r in read_csv(out)]
    assert rows == [("a.png", "lesion", "007", "mine"), ("a.png", "lesion", "009", "")]
    assert "is the manifest" in histoline(*words, "--csv", manifest).stderr
