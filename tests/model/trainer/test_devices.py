"""The distribution strategies, on logical CPU devices and on two local workers."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from histoline.model.training_record import TrainingRecord
from modelling import TINY, train
from support import ROOT, Run, histoline

# With no dropout and no batch statistics, any number of devices must take the same steps.
SETTINGS = ["model.members=lenet5", "model.head=softmax", "training.unfreeze=all"]
SETTINGS += ["training.epochs=2", "training.batch_norm=frozen", "augmentation.mode=on_the_fly"]
TWO_DEVICES = """
import pathlib, sys, tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from modelling import train
print(train(pathlib.Path(sys.argv[1]), *sys.argv[2:]).record.model_dump_json())
"""


def on_two_devices(folder, *settings):
    command = [sys.executable, "-c", TWO_DEVICES, folder, *settings]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600)
    assert done.returncode == 0, done.stderr
    return TrainingRecord.model_validate_json(done.stdout)


def losses(history):
    return [[epoch["loss"], epoch["validation_loss"]] for epoch in dict(history)["epochs"]]


@pytest.mark.slow
def test_two_mirrored_devices_train_as_one_does(tmp_path):
    two = on_two_devices(tmp_path / "two", *SETTINGS).histories["lenet5"]
    one = train(tmp_path / "one", *SETTINGS).record.histories["lenet5"]
    assert two.devices == "2 CPU devices, MirroredStrategy, float32"
    np.testing.assert_allclose(losses(two.model_dump()), losses(one.model_dump()), rtol=1e-3)


@pytest.mark.slow
def test_mirrored_devices_with_mixed_precision_dropout_and_batch_norm(tmp_path):
    settings = ["training.unfreeze=all", "training.precision=mixed_float16", "model.head=coarse"]
    record = on_two_devices(tmp_path, *settings, "training.epochs=4", "training.learning_rate=1e-3")
    history = record.histories["small_cnn"]
    assert history.epochs[-1].loss < 0.7 * history.epochs[0].loss


@pytest.mark.slow
def test_two_workers_under_tf_config_train_as_one_does(small_data, tmp_path):
    with socket.socket() as first, socket.socket() as second:
        for each in first, second:
            each.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second)]}

    def run(workspace, index=None):
        words = [word for setting in [*TINY, *SETTINGS] for word in ("--set", setting)]
        task = {"cluster": cluster, "task": {"type": "worker", "index": index}}
        environment = os.environ | ({} if index is None else {"TF_CONFIG": json.dumps(task)})
        return Run(
            workspace, histoline("run", small_data, "--out", workspace, *words, env=environment)
        )

    with ThreadPoolExecutor(2) as threads:
        chief, helper = threads.map(run, [tmp_path / "cluster"] * 2, [0, 1])
    alone = run(tmp_path / "alone")
    assert (chief.status, helper.status) == (alone.status, 0), chief.output + helper.output
    assert "took part in 1 trainings" in helper.output
    two, one = (each.metrics["training"]["histories"]["lenet5"] for each in (chief, alone))
    assert two["devices"] == "2 CPU devices, CollectiveAllReduceStrategy, float32"
    np.testing.assert_allclose(losses(two), losses(one), rtol=1e-3)


def test_convolutions_run_in_onednn_on_any_cpu(tmp_path):
    convolve = tf.function(lambda x: tf.nn.conv2d(x, tf.ones((3, 3, 3, 8)), 1, "SAME"))
    with tf.profiler.experimental.Profile(str(tmp_path)):
        convolve(tf.random.normal((1, 8, 8, 3)))
    (trace,) = tmp_path.rglob("*.xplane.pb")
    assert b"_Mkl" in trace.read_bytes()
