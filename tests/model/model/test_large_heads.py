"""A large head is stored once, outside the graph, which cannot pass 2 GB."""

import numpy as np
import pytest
import tensorflow as tf

from histoline.model.export.tensors import strings
from histoline.model.heads.dense import DenseHead
from histoline.model.heads.kinds import HEADS
from histoline.model.heads.svc import Kernel, SvcHead
from histoline.model.heads.trees import TreeHead
from histoline.serving.client import LocalModel
from modelling import ensemble_of, export_plainly, samples, unusual_ops


def svc(width, values):
    random, count = np.random.default_rng(0), values // width
    vectors, coefficients = random.random((count, width), "f"), random.normal(size=(count, 1))
    zeros, one = np.zeros(width, "f"), np.ones(1)
    return SvcHead(zeros, zeros + 1, Kernel("rbf", 0.03), vectors, coefficients, one, one, one)


def forest(width, values):
    random, count = np.random.default_rng(0), values // 2
    features, children = random.integers(width, size=count), random.integers(count, size=(count, 2))
    tables = features.astype("i"), random.random(count, "f"), children.astype("i")
    shares = random.random((count, 2), "f")
    return TreeHead(np.arange(9, dtype="i"), *tables, shares, 3, True, np.ones(width, "f"))


def dense(width, values):
    random, units = np.random.default_rng(0), values // width
    shapes = (width, units), (units, 2)
    layers = [(random.normal(0, 0.02, s).astype("f"), np.zeros(s[1], "f")) for s in shapes]
    return DenseHead(np.zeros(width, "f"), layers)


@pytest.mark.parametrize("make", [svc, forest, dense])
def test_its_arrays_stay_out_of_the_graph(make):
    head, pooled = make(100, 10**6), tf.ones((2, 100))
    for function, extra in (head.logits, ()), (head.attribute, (tf.constant([0, 1], tf.int64),)):
        traced = tf.function(function, autograph=False).get_concrete_function(pooled, *extra)
        assert traced.graph.as_graph_def().ByteSize() < 200_000
        assert {each.dtype for each in traced.captured_inputs} == {tf.resource}


@pytest.mark.slow
@pytest.mark.parametrize(("make", "values"), [(svc, HEADS["svc"].most_values), (forest, 10**7)])
def test_the_largest_svc_and_a_large_forest_load_and_answer(make, values, tmp_path):
    ensemble = ensemble_of(["small_cnn"], weights="random")
    head, images = make(ensemble.width, values), [each.encoded() for each in samples(0, 3)]
    model = export_plainly(ensemble, head, tmp_path / "model")
    model.warm_up(model.signatures)
    (pooled,) = ensemble.pooling_function()(tf.constant(images)).values()
    answer = model.call("serving_default", {"image_bytes": strings(images)})
    assert answer["probabilities"] == pytest.approx(tf.nn.softmax(head.logits(pooled)), abs=1e-5)
    assert LocalModel(model.path).concurrency == 2  # Its variables keep a call to one core.
    assert (model.path / "saved_model.pb").stat().st_size < 10**7
    assert unusual_ops(model.path) == set()
