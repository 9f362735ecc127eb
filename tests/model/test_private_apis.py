"""What Histoline relies on inside its libraries. An upgrade that breaks one fails here."""

import apache_beam as beam
import keras
import numpy as np
import tensorflow as tf
from tfx import v1 as tfx
from tfx.types.standard_artifacts import Model

from histoline.common.private_beam import default_runner
from histoline.components.private_tfx import run_wrapped, saved_model_in, union
from histoline.components.step import step
from histoline.model import private_runtime
from histoline.model.private_keras import calls_in, run_with
from histoline.model.private_tensorflow import TensorProto, gradient_rules, types_pb2

WATCHED, RAN = ["first"], []


@step(watches=lambda _: WATCHED[0])
def Maker(model: tfx.dsl.components.OutputArtifact[Model]) -> None:
    RAN.append(saved_model_in(model).name)


@step()
def Joiner(models: tfx.dsl.components.InputArtifact[Model]) -> None:
    """Never run."""


def test_tfx_runs_wrapped_nodes_and_keys_them_on_what_they_watch(tmp_path):
    def run(name):
        store = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(tmp_path / "db"))
        nodes = [Maker(), Maker().with_id("Skipped")]
        pipeline = tfx.dsl.Pipeline("own", str(tmp_path), store, nodes, enable_cache=True)
        with default_runner("FnApiRunner"):
            run_wrapped(pipeline, name, lambda node, run: node == "Skipped" or run())
        return len(RAN)

    assert (run("a"), run("b")) == (1, 1)
    WATCHED[0] = "second"
    assert (run("c"), set(RAN)) == (2, {"Format-Serving"})


def test_a_union_depends_on_each_producer():
    first, second = Maker(), Maker().with_id("Second")
    joiner = Joiner(models=union(first.outputs["model"], second.outputs["model"]))
    tfx.dsl.Pipeline("own", "root", components=[first, second, joiner])
    assert joiner.upstream_nodes == {first, second}


def test_beams_default_runner_is_set_for_a_while():
    with default_runner("BundleBasedDirectRunner"):
        assert type(beam.Pipeline().runner).__name__ == "BundleBasedDirectRunner"
    assert type(beam.Pipeline().runner).__name__ != "BundleBasedDirectRunner"


def test_keras_lists_and_reroutes_every_call():
    images, double = keras.Input([1]), keras.layers.Rescaling(2)
    model = keras.Model(images, keras.ops.square(double(double(images))))
    kinds = [type(call.operation).__name__ for call in calls_in(model)]
    assert sorted(kinds) == ["InputLayer", "Rescaling", "Rescaling", "Square"]
    assert run_with(model, tf.ones((1, 1)), lambda _, values, **__: values + 1) == 4


def test_tensorflow_takes_a_gradient_rule_for_one_op_and_gives_it_up():
    @tf.function(autograph=False)
    def gradients(value):
        square = tf.square(value)
        with gradient_rules({square.op: "Identity"}):
            ruled = tf.gradients(square, value)
        return ruled + tf.gradients(square, value)

    assert np.array(gradients(tf.constant(3.0))).tolist() == [1, 6]


def test_the_messages_are_tensorflows_own():
    assert tf.make_ndarray(TensorProto(dtype=types_pb2.DT_FLOAT, float_val=[1.5])) == 1.5


def test_the_runtime_is_what_tensorflow_gives_under_public_names():
    for name in "ConfigProto", "Graph", "Session", "TensorShape", "as_dtype", "import_graph_def":
        assert getattr(private_runtime, name) is getattr(tf.compat.v1, name)
    assert private_runtime.errors.InvalidArgumentError is tf.errors.InvalidArgumentError
    assert private_runtime.config.list_physical_devices is tf.config.list_physical_devices
    assert private_runtime.config.get_device_details is tf.config.experimental.get_device_details
