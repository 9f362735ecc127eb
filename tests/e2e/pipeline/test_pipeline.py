"""Whole runs of `histoline run`, on real TFX."""

import json
import re
import shutil
import sqlite3

import pytest
import tensorflow as tf
import tensorflow_model_analysis as tfma
from PIL import Image
from sklearn import metrics

from histoline.model.export.info import CARD_FILE, LINEAGE_FILE
from histoline.pipeline.workspace import Workspace
from support import artifact, histoline, noise, run_pipeline


def test_the_demo_is_quiet_honest_and_finds_its_lesions(demo):
    assert demo.process.stderr == ""
    progress = re.findall(r"^  \S.* \d+/\d+ ", demo.output, re.MULTILINE)  # More on a slow machine.
    assert len(demo.output.splitlines()) - len(progress) < 42
    assert "40 synthetic test images" in demo.output
    assert "peaks on the lesion in 20 of 20 synthetic" in demo.output
    assert len(list((demo.workspace / "overlays").iterdir())) == 20
    assert (demo.metrics["blessed"], demo.metrics["synthetic"]) == (True, True)
    assert [version.name for version in demo.versions] == [demo.metrics["version"]]


def test_no_patient_is_in_two_splits(demo):
    rows = demo.table("splits.csv")
    assert (len(rows), list(rows[0])) == (192, ["path", "group", "label", "split"])
    assert len({(row["group"], row["split"]) for row in rows}) == 24
    tested = {row["path"] for row in rows if row["split"] == "test"}
    assert tested == {row["path"] for row in demo.table("predictions.csv")}


def test_examples_carry_what_is_known_about_each_image(demo):
    (shard,) = (artifact(demo, "ImageExampleGen", "examples") / "Split-test").iterdir()
    first = next(tf.data.TFRecordDataset(str(shard), "GZIP").as_numpy_iterator())
    feature = tf.train.Example.FromString(first).features.feature
    path, group, label = (
        feature[k].bytes_list.value[0].decode() for k in ("path", "group", "label")
    )
    assert (
        path
        == f"{label}/synthetic_{group}_{feature['magnification'].int64_list.value[0]}X_{label}.png"
    )
    assert feature["image_bytes"].bytes_list.value == [
        (demo.workspace / "data" / path).read_bytes()
    ]


def test_tfma_can_read_the_evaluation_and_ml_metadata_has_the_lineage(demo):
    result = tfma.load_eval_result(str(artifact(demo, "Evaluator", "evaluation")))
    assert (("magnification", 40),) in result.get_slice_names()
    assert result.get_metrics_for_slice()["count"] == {"doubleValue": 40}
    database = sqlite3.connect(demo.workspace / "pipeline" / "metadata.sqlite")
    types = {name for (name,) in database.execute("SELECT name FROM Type")}
    assert {"Examples", "ExampleAnomalies", "Model", "ModelBlessing", "PushedModel"} < types


def test_an_unblessed_model_exits_3_and_is_not_pushed(noisy_breakhis):
    run = noisy_breakhis
    assert (run.status, run.metrics["blessed"], run.versions) == (3, False, [])
    figure = run.metrics["overall"]["balanced_accuracy"]
    assert f"overall: balanced accuracy {figure:.1%} is below the floor of 99.0%" in run.output


def test_tfmas_figures_match_scikit_learn_on_every_slice(noisy_breakhis):
    found, rows = noisy_breakhis.metrics, noisy_breakhis.table("predictions.csv")
    assert found["positive_class"] == "malignant"
    words = {"class": "{}/SOB", "subtype": "/{}/", "magnification": "/{}X/"}
    assert {name.split("=")[0] for name in found["slices"]} == set(words)
    assert "magnification=40,class=benign" in found["slices"]
    for name, scores in {"": found["overall"], **found["slices"]}.items():
        parts = [words[k].format(v) for k, v in (p.split("=") for p in name.split(",") if p)]
        members = [row for row in rows if all(part in row["path"] for part in parts)]
        truth, called = ([r[key] == "malignant" for r in members] for key in ("label", "predicted"))
        probability = [float(row["p_malignant"]) for row in members]
        confusion = metrics.confusion_matrix(truth, called, labels=[False, True])
        assert scores["confusion_matrix"] == confusion.tolist()
        assert scores["balanced_accuracy"] == pytest.approx(
            metrics.balanced_accuracy_score(truth, called)
        )
        if len(set(truth)) == 2:
            assert scores["auc"] == pytest.approx(metrics.roc_auc_score(truth, probability))
            assert scores["f1"] == pytest.approx(metrics.f1_score(truth, called))
        else:
            assert scores["auc"] is None


@pytest.mark.slow
def test_the_life_of_a_workspace(small_data, tmp_path):
    data, out = shutil.copytree(small_data, tmp_path / "my [data]*"), tmp_path / "é work"
    first = run_pipeline(data, out)
    assert (first.status, first.metrics["positive_class"]) == (0, None)
    versions = first.versions

    again = run_pipeline(data, out, model=["--config", first.folder / "config.yaml"])
    assert again.steps_run == {"Pusher"}
    assert (again.versions, again.metrics["pushed"]) == (versions, False)
    assert again.metrics["overall"] == first.metrics["overall"]

    # Swapping the training images' classes changes no name, and makes a far worse model.
    for row in first.table("splits.csv"):
        if row["split"] == "train" and row["label"] == "lesion":
            lesion, normal = data / row["path"], data / row["path"].replace("lesion", "normal")
            contents = lesion.read_bytes(), normal.read_bytes()
            lesion.write_bytes(contents[1])
            normal.write_bytes(contents[0])
    worse = run_pipeline(data, out, "gate.min_balanced_accuracy=0")
    assert (worse.status, worse.versions) == (3, versions)
    assert f"served version {versions[0].name} has" in worse.output

    # Ordinary retraining, here at another size, passes the gate.
    retrained = run_pipeline(small_data, out, "model.min_side=96")
    assert (retrained.status, len(retrained.versions)) == (0, 2)
    assert retrained.metrics["verdict"]["comparisons"][0]["slice"] == "overall"

    # After a rollback and pruning, the same run is cached, and does not push the model again.
    assert histoline("rollback", out).returncode == 0
    assert "artifacts of earlier runs" in histoline("prune", out, "--keep", 1).stdout
    assert len(list(out.glob("pipeline/artifacts/Trainer/model/*"))) == 1
    recurring = run_pipeline(small_data, out, "model.min_side=96")
    assert (recurring.status, recurring.versions) == (3, versions)
    assert "was rolled back" in recurring.output
    assert "Trainer" not in recurring.steps_run
    assert recurring.metrics["verdict"]["baseline_version"] == versions[0].name


@pytest.mark.slow
def test_pruned_artifacts_are_made_again_and_a_withdrawn_model_is_still_known(small_data, tmp_path):
    first, _ = (run_pipeline(small_data, tmp_path, f"model.min_side={side}") for side in (64, 96))
    assert histoline("rollback", tmp_path).returncode == 0
    run_pipeline(small_data, tmp_path)
    assert histoline("prune", tmp_path, "--keep", 1, "--caches").returncode == 0
    again = run_pipeline(small_data, tmp_path, "model.min_side=96")
    assert (again.status, "Trainer" in again.steps_run) == (3, True)
    accepted = run_pipeline(small_data, tmp_path, "model.min_side=96", "gate.accept_withdrawn=true")
    assert accepted.metrics["pushed"]
    assert accepted.metrics["verdict"]["baseline_version"] == first.metrics["version"]


def test_a_version_carries_its_lineage_and_its_card_and_names_no_patient(demo):
    lineage, card = ((demo.versions[0] / name).read_text() for name in (LINEAGE_FILE, CARD_FILE))
    assert json.loads(lineage)["run"] == demo.folder.name
    assert json.loads(lineage)["images"]["test"] == 40
    shares = json.loads(lineage)["test_shares"]
    assert shares["flags"].get("any", 0) == demo.metrics["flags"]["any"]["share"]
    assert sum(shares["classes"].values()) == pytest.approx(1)
    assert f"Balanced accuracy is {demo.metrics['overall']['balanced_accuracy']:.1%}" in card
    assert "synthetic" in card
    assert not re.search(r"case\d\d", lineage + card)


def given_splits(root):
    for number, split in enumerate(["train", "train", "val", "test"]):
        for label in 0, 1:
            (root / split / "ab"[label]).mkdir(parents=True, exist_ok=True)
            noise(2 * number + label).save(root / split / "ab"[label] / f"{number}.png")
    return root


def test_an_identical_image_on_both_sides_stops_the_run_before_training(tmp_path):
    data = given_splits(tmp_path / "data")
    Image.open(data / "train/a/0.png").save(data / "test/a/copy.tif")
    run = run_pipeline(data, tmp_path / "out")
    assert run.status == 2
    assert "the same image is in test (test/a/copy.tif) and train (train/a/0.png)" in run.output
    assert "FeatureGen" not in run.output


@pytest.mark.slow
def test_an_anomaly_stops_the_run_before_training(tmp_path):
    data = given_splits(tmp_path / "data")
    (data / "test/c").mkdir()
    noise(21).save(data / "test/c/new.png")
    run = run_pipeline(data, tmp_path / "out")
    assert run.status == 2
    assert "new.png: training has no label c" in run.output
    assert "FeatureGen" not in run.output


@pytest.mark.slow
def test_every_unreadable_image_is_listed_at_once(tmp_path):
    data = given_splits(tmp_path / "data")
    (data / "train/a/empty.png").touch()
    (data / "test/b/gone.png").symlink_to("nowhere")
    run = run_pipeline(data, tmp_path / "out")
    assert run.status == 2
    assert "train/a/empty.png: the file is empty" in run.output
    assert "gone.png: No such file" in run.output
    assert "Traceback" not in run.output
    skipping = run_pipeline(data, tmp_path / "out", "data.skip_unreadable=true")
    assert "2 images were left out" in skipping.output
    left_out = [row["path"] for row in skipping.table("left_out.csv")]
    assert left_out == ["test/b/gone.png", "train/a/empty.png"]


def test_missing_weights_are_an_error(small_data, tmp_path):
    run = run_pipeline(small_data, tmp_path / "out", f"model.weights_dir={tmp_path}")
    assert run.status == 2
    assert "No weights for efficientnet_b0" in run.output


def test_a_second_run_on_a_busy_workspace_is_refused(small_data, tmp_path):
    with Workspace(tmp_path).locked():
        run = run_pipeline(small_data, tmp_path)
    assert run.status == 2
    assert "Another run is using" in run.output
