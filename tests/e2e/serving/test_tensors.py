"""Tensors on the wire, against TensorFlow's own reading and writing of them."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from histoline.common.cuda import has_driver
from histoline.model.export.tensors import strings, to_arrays, to_tensor
from support import encode, field, serving

LISTING_IMPORTS = """
import atexit, pathlib, sys
from histoline.cli import main
atexit.register(lambda: pathlib.Path("imported").write_text(" ".join(sys.modules)))
main()
"""
ARRAYS = [
    np.arange(6, dtype="f").reshape(2, 3) / 7,
    np.linspace(-1, 1, 6000, dtype="f").reshape(2, -1).T,
    np.array([-1, 2**40]),
    np.array([True, False]),
    np.arange(12, dtype=np.uint8).reshape(1, 2, 2, 3),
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
@pytest.mark.parametrize("kind", [np.int64, np.float32])
def test_a_short_tensor_is_filled_up(values, kind):
    tensor = to_tensor(strings(values) if b"a" in values else np.array(values, kind))
    tensor.tensor_shape.dim[0].size = 4
    assert to_arrays({"": tensor})[""].tolist() == tf.make_ndarray(tensor).tolist()


@pytest.mark.parametrize("further", [b"", b"\x38\x07", b"\xf8\x07\x01"], ids=range(3))
def test_floats_are_read_whatever_fields_follow_them(further):
    tensor = to_tensor(ARRAYS[0])
    tensor.MergeFromString(further)
    np.testing.assert_array_equal(to_arrays({"": tensor})[""], ARRAYS[0], strict=True)


def test_asking_a_server_does_not_start_tensorflow(two_versions, tmp_path):
    (file := tmp_path / "tile.png").write_bytes(encode(field()))
    with serving(two_versions) as address:
        words = ["predict", file, "--server", address, "--explain", tmp_path]
        command = [sys.executable, "-c", LISTING_IMPORTS, *words]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    imported = (tmp_path / "imported").read_text().split()
    assert "tensorflow.core.framework.tensor_pb2" in imported
    assert "tensorflow.python" not in imported


@pytest.mark.skipif(has_driver(), reason="a GPU is tried with all of TensorFlow")
def test_running_a_model_loads_no_more_of_tensorflow_than_its_session(two_versions, tmp_path):
    (file := tmp_path / "tile.png").write_bytes(encode(field()))
    command = [sys.executable, "-c", LISTING_IMPORTS, "predict", file, "--model", two_versions]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    imported = set((tmp_path / "imported").read_text().split())
    assert "tensorflow.python.client.session" in imported
    assert not imported & {"keras", "tf_keras", "tensorflow.python.data", "scipy"}
