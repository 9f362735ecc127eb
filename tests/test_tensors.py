"""Tensors on the wire, against TensorFlow's own reading and writing of them."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from histoline.serving.tensors import strings, to_arrays, to_tensor
from support import encode, field

ARRAYS = [
    np.arange(6, dtype="f").reshape(2, 3) / 7,
    np.array([-1, 2**40]),
    np.array([True, False]),
    strings([b"a\0", b""]),
    np.zeros((0, 3), "f"),
]


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: f"{array.dtype}{array.shape}")
def test_both_ways(array):
    np.testing.assert_array_equal(tf.make_ndarray(to_tensor(array)), array, strict=True)
    np.testing.assert_array_equal(
        to_arrays({"": tf.make_tensor_proto(array)})[""], array, strict=True
    )


@pytest.mark.parametrize("values", [[1, 2], [b"a", b"b"], []])
def test_a_short_tensor_is_filled_up(values):
    tensor = to_tensor(strings(values) if b"a" in values else np.array(values, np.int64))
    tensor.tensor_shape.dim[0].size = 4
    assert to_arrays({"": tensor})[""].tolist() == tf.make_ndarray(tensor).tolist()


def test_asking_a_server_does_not_start_tensorflow(address, tmp_path):
    (file := tmp_path / "tile.png").write_bytes(encode(field()))
    at_exit = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    script = f"{at_exit}; from histoline.pipeline.cli import main; main()"
    words = ["predict", file, "--server", address, "--explain", tmp_path]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "tensorflow.core.framework.tensor_pb2" in done.stdout
    assert "tensorflow.python" not in done.stdout
