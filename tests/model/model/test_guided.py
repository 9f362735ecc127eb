"""Guided Grad-CAM against the rule written out by hand, and the maps' dependence on weights."""

import functools
import re

import keras
import numpy as np
import pytest
import tensorflow as tf

from histoline.imaging.synthetic import Lesion
from histoline.model.backbones.registry import BACKBONES
from histoline.model.ensemble import frozen_model
from histoline.model.export.tensors import strings
from histoline.model.forward import CLASS_INDEX, IMAGE_BYTES, Forward
from histoline.model.heads.dense import DenseHead
from histoline.model.stages import pool
from modelling import SIZE, STOCK_OPS, ensemble_of, field_with, nodes_of
from support import encode

IMAGE = field_with(Lesion(30, 30, 20), 0)


def head_for(ensemble, seed=0):
    weights = np.random.default_rng(seed).standard_normal((ensemble.width, 2), "f") / 100
    # Centred on the image itself, so that each class has evidence in some part of it.
    pixels = tf.constant(np.asarray(IMAGE)[None], tf.float32)
    return DenseHead(
        pool(ensemble.stages({SIZE: pixels}))[0].numpy(), [(weights, np.zeros(2, "f"))]
    )


def maps_of(ensemble, head):
    forward = Forward(ensemble, head)
    inputs = tf.constant(strings([encode(IMAGE)] * 2)), tf.constant([0, 1], tf.int64)
    found = tf.function(lambda: forward.explain(*inputs, guided=True), autograph=False)()
    return {name: found[name].numpy() for name in ("heatmap", "saliency")}


@pytest.fixture(scope="module")
def b0():
    ensemble = ensemble_of("b0")
    return ensemble, maps_of(ensemble, head_for(ensemble))


@tf.custom_gradient
def guided_swish(inputs):
    return inputs * tf.sigmoid(inputs), lambda g: tf.where((g > 0) & (inputs > 0), g, 0.0)


def by_the_rule(layer, inputs, *more, **options):
    if isinstance(layer, keras.Function):
        return layer._run_through_graph(inputs, call_fn=by_the_rule)
    if isinstance(layer, keras.layers.Activation):
        return guided_swish(inputs)
    if isinstance(layer, keras.layers.Multiply):
        return inputs[0] * tf.stop_gradient(inputs[1])
    return layer(inputs, *more, **options)


def test_saliency_is_the_documented_rule_times_the_heatmap(b0):
    ensemble, found = b0
    pixels = tf.constant(np.asarray(IMAGE)[None], tf.float32)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(pixels)
        stages = frozen_model(ensemble.members[0])._run_through_graph(pixels, call_fn=by_the_rule)
        pooled = tf.concat([tf.reduce_mean(maps, (1, 2)) for maps in stages[-6:]], 1)
        logits = tf.unstack(head_for(ensemble).logits(pooled)[0])
    assert found["saliency"].max() == 1
    for logit, heatmap, saliency in zip(logits, *found.values(), strict=True):
        spread = tf.image.resize(heatmap[..., None], (SIZE.height, SIZE.width))[..., 0]
        product = np.abs(tape.gradient(logit, pixels)[0]).sum(axis=2) * spread.numpy()
        np.testing.assert_allclose(saliency, product / (product.max() or 1), atol=0.02)


@pytest.mark.parametrize("randomised", ["head", "last blocks"])
def test_the_maps_change_when_weights_are_randomised(b0, randomised, tmp_path):
    ensemble, before = b0
    if randomised == "last blocks":
        model, random = ensemble.members[0].build(), np.random.default_rng(0)
        for each in model.weights[len(model.weights) // 3 :]:
            if len(each.shape) == 4:
                each.assign(random.permutation(each.numpy().ravel()).reshape(each.shape))
        np.savez(tmp_path / "weights.npz", *model.get_weights())
        changed = ensemble.members[0].model_copy(update={"tuned": tmp_path / "weights.npz"})
        ensemble = ensemble.of(changed)
    after = maps_of(ensemble, head_for(ensemble, seed=int(randomised == "head")))
    for name in before:
        assert np.corrcoef(before[name].ravel(), after[name].ravel())[0, 1] < 0.6


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n in BACKBONES if not re.search(r"_b[1-7]|169|201", n)])
def test_each_family_has_a_guided_pass_in_stock_ops(name):
    ensemble = ensemble_of(name, weights="random")
    layer = np.ones((ensemble.width, 2), "f"), np.zeros(2, "f")
    forward = Forward(ensemble, DenseHead(np.zeros(ensemble.width, "f"), [layer]))
    guided = functools.partial(forward.explain, guided=True)
    traced = tf.function(guided, [IMAGE_BYTES, CLASS_INDEX], autograph=False)
    assert np.isfinite(traced([encode(IMAGE)], [0])["saliency"]).all()
    graph = traced.get_concrete_function().graph.as_graph_def()
    assert {node.op for node in nodes_of(graph)} - STOCK_OPS == set()
