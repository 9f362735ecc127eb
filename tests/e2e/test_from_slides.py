"""The whole way from slides to a pushed model, slides.csv and the viewer, with either label."""

import io
import json

import numpy as np
import pytest
import requests
import tensorflow_model_analysis as tfma
from PIL import Image

from histoline.model.bag import Bag
from histoline.model.export.warmup import bag_inputs
from histoline.serving.client import Client
from made_slides import (
    FORMATS,
    LESION,
    NORMAL,
    plan_of,
    synthetic_tiles,
    write_diagnosed_cohort,
    write_slide,
)
from modelling import unusual_ops
from support import artifact, encode, histoline, read_csv, reviewing, run_pipeline, serving

MODEL = ["--config", "quick", "--set", "model.min_side=64", "--set", "model.depth=3"]
SETTINGS = "data.tile_size=96", f"data.positive_class={LESION}"
FOCAL, CLEAR = ("nnnn", "nLLn", "nnLn"), ("nnnn",) * 3
TILE_MM2 = (96 * 0.5 / 1000) ** 2


def check_answers(run, folder):
    """For two new slides, of which one has three tiles of lesion."""
    tiles, out = synthetic_tiles(seed=7), folder / "results"
    for name, rows in ("clear", CLEAR), ("focal", FOCAL):
        write_slide(folder / "new" / f"{name}.tif", plan_of(*rows), tiles, microns=0.25)
    done = histoline("slide", folder / "new", "--model", run.workspace, "--out", out)
    assert done.returncode == 0, done.stderr
    clear, focal = read_csv(out / "slides.csv")
    assert (clear["predicted"], focal["predicted"]) == (NORMAL, LESION)
    assert float(focal["area_lesion"]) == pytest.approx(3 * TILE_MM2, rel=0.02)
    with reviewing(run.workspace, "--slides", out) as url:
        cases = requests.get(f"{url}api/slides").json()["cases"]
        assert sorted(case["answer"]["predicted"] for case in cases) == [LESION, NORMAL]
        piece = requests.get(f"{url}api/slides/{cases[0]['digest']}/pieces/0/0/0")
        assert np.asarray(Image.open(io.BytesIO(piece.content))).std() > 10


@pytest.mark.slow
def test_from_outlines(tmp_path):
    tiles, forms = synthetic_tiles(), [*FORMATS] * 3
    for number, form in enumerate(forms[:10]):
        file = tmp_path / "slides" / f"tumour{number}.tif"
        write_slide(file, plan_of(*FOCAL), tiles, microns=0.5 / (1 + number % 2)).outline(form)
        write_slide(file.with_stem(f"clear{number}"), plan_of(*CLEAR), tiles).outline(form)
    run = run_pipeline(tmp_path / "slides", tmp_path / "work", *SETTINGS, model=MODEL)
    assert (run.status, run.metrics["unit"], len(run.versions)) == (0, "image", 1), run.output
    check_answers(run, tmp_path)


@pytest.fixture(scope="module")
def diagnosed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diagnosed")
    write_diagnosed_cohort(folder / "slides", 20)
    return run_pipeline(folder / "slides" / "manifest.csv", folder / "work", *SETTINGS, model=MODEL)


def test_from_diagnoses(diagnosed, tmp_path):
    run, tested = diagnosed, diagnosed.table("predictions.csv")
    assert (run.status, run.metrics["unit"], len(run.versions)) == (0, "slide", 1), run.output
    assert run.metrics["overall"]["count"] == len(tested) == 4
    assert all(row["deciding"].startswith(row["path"]) for row in tested)
    assert unusual_ops(run.versions[0]) == set()
    check_answers(run, tmp_path)


@pytest.mark.slow
def test_tfma_counts_slides(diagnosed):
    results = tfma.load_eval_result(str(artifact(diagnosed, "Evaluator", "evaluation")))
    assert results.get_metrics_for_slice()["count"]["doubleValue"] == 4


@pytest.mark.slow
def test_a_server_finds_the_deciding_tiles_among_a_hundred_thousand(diagnosed):
    tiles = synthetic_tiles(seed=8)
    with serving(diagnosed.workspace) as address, Client(address) as client:
        normal, lesion = client.predict([encode(tiles(NORMAL)), encode(tiles(LESION))])
        answers = [normal] * 70_000 + [lesion] * 20_000 + [normal] * 10_000
        served, _ = client._call("bag", bag_inputs([each.vote for each in answers]))
        own = client.diagnose(Bag(answers))
    assert served["label"][0].decode() == own.label == LESION
    np.testing.assert_allclose(served["probabilities"][0], [*own.probabilities.values()], atol=1e-3)
    assert served["deciding"][0].tolist() == list(range(70_000, 70_016))


@pytest.mark.slow
def test_new_slides_are_scored_and_a_successor_is_compared_by_slide(diagnosed, tmp_path):
    write_diagnosed_cohort(tmp_path / "new", 6, synthetic_tiles(seed=9))
    words = ["--out", tmp_path / "scored", "--set", "data.test_has_own_ids=true"]
    done = histoline("evaluate", tmp_path / "new", "--model", diagnosed.workspace, *words)
    assert "On 6 test slides: balanced accuracy 100.0%" in done.stdout, done.stderr
    data = diagnosed.workspace.parent / "slides" / "manifest.csv"
    again = run_pipeline(data, diagnosed.workspace, *SETTINGS, "model.invariance=0", model=MODEL)
    (overall, *_) = again.metrics["verdict"]["comparisons"]
    assert (overall["slice"], overall["count"], overall["served"]) == ("overall", 4, 1)


@pytest.fixture(scope="module")
def by_patient(tmp_path_factory):
    """Tiles whose label is their patient's. A third of a sick patient's show it."""
    folder, tiles = tmp_path_factory.mktemp("tiles"), synthetic_tiles()
    rows = ["path,label,patient,site"]
    for patient, number in np.ndindex(30, 6):
        label = (NORMAL, LESION)[patient % 2]
        tiles(label if number < 2 else NORMAL).save(folder / f"{patient}-{number}.png")
        rows.append(f"{patient}-{number}.png,{label},p{patient},{'AB'[patient // 15]}")
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder / "manifest.csv"


@pytest.mark.slow
def test_tiles_that_are_labelled_by_patient(by_patient, tmp_path):
    settings = "data.label_level=group", SETTINGS[1], "decision.sensitivity=0.9"
    run = run_pipeline(by_patient, tmp_path / "work", *settings, model=MODEL)
    assert "On 6 test patients: balanced accuracy 100.0%" in run.output
    assert sum(own["count"] for name, own in run.metrics["slices"].items() if "site" in name) == 6
    table = tmp_path / "patients.csv"
    histoline("predict", by_patient, "--model", run.workspace, "--patients", table)
    answers = {row["patient"]: row for row in read_csv(table)}
    for row in run.table("predictions.csv"):
        assert answers[row["path"]]["rule"] == "attention"
        assert float(answers[row["path"]]["p_lesion"]) == pytest.approx(
            float(row["p_lesion"]), abs=1e-3
        )


@pytest.mark.slow
def test_a_sweep_counts_patients(by_patient, tmp_path):
    settings = {"model.min_side": 64, "model.depth": 3, "data.label_level": "group"}
    sweep = {"data": str(by_patient), "models": ["quick"], "set": settings, "folds": 3}
    (tmp_path / "sweep.yaml").write_text(json.dumps(sweep))
    done = histoline("sweep", tmp_path / "sweep.yaml", "--out", tmp_path / "work")
    assert done.returncode == 0, done.stderr
    (result,) = (json.loads(file.read_text()) for file in tmp_path.rglob("result.json"))
    assert (result["unit"], result["test"]["count"]) == ("patient", 30)
    assert result["test"]["balanced_accuracy"] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("training.unfreeze=all", "The members cannot be trained where labels are diagnoses"),
        ("model.head=lightgbm", "model.head=lightgbm cannot be used"),
        ("model.refit=false", "model.refit does nothing"),
        ("split.by=image", "would cut slides apart"),
    ],
)
def test_what_cannot_learn_from_diagnoses_is_refused(by_patient, tmp_path, setting, message):
    run = run_pipeline(by_patient, tmp_path, "data.label_level=group", setting)
    assert message in run.output
    assert not (tmp_path / "runs").exists()
