"""Fine-tuning and stacking through the whole pipeline, to an answer over gRPC."""

import os
import signal
import subprocess

import pytest

from histoline.serving.client import Client
from histoline.trainer.tuning.checkpoint import Checkpoint
from support import ROOT, Run, open_page, run_pipeline, serving, wait_until

PLUGIN = """
import keras

def build(height, width):
    images = keras.Input((height, width, 3))
    maps = keras.layers.Conv2D(16, 5, 4, "same", activation="relu")(images / 127.5 - 1)
    return keras.Model(images, maps)
"""
RECIPE = """
model: {members: [lab_nets.build, small_cnn], weights: random, min_side: 64, head: random forest}
training: {unfreeze: all, mode: separate, epochs: 12, patience: null, learning_rate: 1e-3}
augmentation: {mode: static, copies: 1}
"""


@pytest.mark.slow
def test_a_stack_with_a_plug_in_survives_a_kill_and_answers_over_grpc(
    small_data, tmp_path, browser
):
    (tmp_path / "lab_nets.py").write_text(PLUGIN)
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    out, environment = tmp_path / "out", os.environ | {"PYTHONPATH": str(tmp_path)}
    command = [ROOT / "run", "run", small_data, "--out", out, "--config", tmp_path / "recipe.yaml"]
    with subprocess.Popen(command, env=environment) as killed:
        wait_until(lambda: len(list(out.glob("pipeline/training/*/checkpoint.npz"))) == 2)
        killed.send_signal(signal.SIGKILL)
    saved = [
        Checkpoint.read(file).history for file in out.glob("pipeline/training/*/checkpoint.npz")
    ]
    cut = min(saved, key=lambda history: len(history.epochs))
    assert len(cut.epochs) < 12

    run = Run(out, subprocess.run(command, env=environment, capture_output=True, text=True))
    assert run.status == 0, run.output
    assert "FeatureGen" not in run.steps_run
    epochs = run.metrics["training"]["histories"]["small_cnn"]["epochs"]
    assert (len(epochs), epochs[: len(cut.epochs)]) == (12, cut.model_dump()["epochs"])
    assert (run.metrics["model"]["head"], run.metrics["model"]["fine_tuned"]) == (
        "random_forest",
        True,
    )
    assert list(run.folder.glob("tensorboard/small_cnn/events.*"))
    assert open_page(browser, run.folder / "report.html").locator("#training img").count() == 6

    row = run.table("predictions.csv")[0]
    with serving(out) as address, Client(address) as client:  # With no plug-in on its path.
        (answer,) = client.explain([small_data / row["path"]])
    assert answer.prediction.probabilities["lesion"] == pytest.approx(
        float(row["p_lesion"]), abs=0.01
    )
    assert answer.heatmap.max() == 1


@pytest.mark.slow
def test_a_new_head_reuses_the_features_and_an_edited_weights_file_does_not(small_data, tmp_path):
    import keras

    from histoline.model.backbones.classic import lenet5

    def save_weights(seed):
        keras.utils.set_random_seed(seed)
        images = keras.Input((64, 96, 3))
        keras.Model(images, lenet5(images)).save_weights(tmp_path / "own.weights.h5")

    def steps(*settings):
        own = ["model.members=lenet5", f"model.weights={tmp_path / 'own.weights.h5'}"]
        return run_pipeline(small_data, tmp_path / "out", *own, *settings).steps_run

    save_weights(0)
    steps()
    assert steps("model.head=lightgbm") & {"FeatureGen", "Trainer"} == {"Trainer"}
    save_weights(1)
    assert steps() >= {"FeatureGen", "Trainer"}
