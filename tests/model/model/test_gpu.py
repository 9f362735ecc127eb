"""Finding a GPU, with CUDA's real libraries and a stand-in for its driver; and batches' sizes."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import tensorflow as tf

from histoline.model.preprocessing import in_batches
from support import ROOT, install_into

STEP = """
import pathlib, sys
from histoline.kubeflow.steps import run_step
pathlib.Path(sys.argv[1], "runs/1").mkdir(parents=True)
run_step("Trainer", "1", "data", sys.argv[1])
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """The environment of a machine that has it."""
    if not shutil.which("g++"):
        pytest.skip("g++ is not on PATH")
    folder = tmp_path_factory.mktemp("driver")
    for name in "libcuda.so.1", "libnvidia-ml.so.1":
        source = ROOT / "tests" / "gpu_driver.cc"
        subprocess.run(["g++", "-shared", "-fPIC", "-o", folder / name, source], check=True)
    return os.environ | {"LD_LIBRARY_PATH": str(folder), "HISTOLINE_EXPECTS_GPU": "1"}


def python(program, *words, env):
    command = [sys.executable, "-c", program, *words]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)


@pytest.mark.skipif(bool(find_spec("nvidia")), reason="CUDA is installed")
def test_a_step_with_a_gpu_and_no_cuda_fails_with_the_cause(driver, tmp_path):
    done = python(STEP, tmp_path, env=driver)
    said = " ".join(done.stderr.split())
    assert done.returncode == 2
    assert "libcusolver.so.11" in said and "kubeflow.gpu_image" in said


@pytest.mark.parametrize(
    ("words", "loads"), [(["versions", "."], False), (["data", "fetch", "none"], True)]
)
def test_only_the_pipelines_commands_load_cuda_before_a_model(driver, words, loads):
    program = "import atexit; from histoline.cli import main\n"
    program += "atexit.register(lambda: print('libcuda' in open('/proc/self/maps').read()))\nmain()"
    assert python(program, *words, env=driver).stdout.split() == [str(loads)]


@pytest.mark.slow
def test_with_the_locked_cuda_the_gpu_is_listed_and_tried(driver, tmp_path):
    install_into(tmp_path / "cuda", "-r", ROOT / "requirements-cuda.lock")
    with_cuda = driver | {"PYTHONPATH": str(tmp_path / "cuda")}
    for entry in "pipeline.api", "serving.session":
        program = f"import os, histoline.{entry}, tensorflow as tf\n"
        program += "print(len(tf.config.list_physical_devices('GPU')))\n"
        program += "print(*map(os.getenv, ['NVIDIA_TF32_OVERRIDE', 'TF_FORCE_GPU_ALLOW_GROWTH']))"
        assert python(program, env=with_cuda).stdout.split() == ["1", "0", "true"]
    # The stand-in cannot compute, like a driver that is too old.
    done = python(STEP, tmp_path, env=with_cuda)
    assert (done.returncode, "Made-up GPU cannot compute" in done.stderr) == (2, True)
    shutil.rmtree(tmp_path / "cuda")


def test_the_locked_cudnn_has_kernels_for_a_v100():
    lock = dict(
        line.split("==") for line in (ROOT / "requirements-cuda.lock").read_text().splitlines()[1:]
    )
    assert tuple(map(int, lock["nvidia-cudnn-cu12"].split("."))) < (9, 11)


@pytest.mark.parametrize(("kinds", "size"), [([b"CPU", b"GPU"], 3), ([b"GPU", b"CPU"], 24)])
def test_one_graph_sizes_its_batches_by_the_device_that_runs_it(kinds, size):
    """With the two names swapped in the graph, this CPU passes for the GPU."""

    def batched(values):
        def compute(few):
            return {"values": few, "sizes": tf.fill(tf.shape(few), tf.size(few))}

        found = in_batches(compute, [values], 3)
        return tf.identity(found["values"], "values"), tf.identity(found["sizes"], "sizes")

    given = tf.TensorSpec([None], name="given")
    graph = tf.function(batched, autograph=False).get_concrete_function(given).graph.as_graph_def()
    (asking,) = (node for node in graph.node if node.op == "DeviceIndex")
    asking.attr["device_names"].list.s[:] = kinds
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph, name="")
        values, sizes = session.run(["values:0", "sizes:0"], {"given:0": np.arange(50)})
    assert (values.tolist(), sizes[0], sizes[-1]) == (list(range(50)), size, 2)
