"""Fingerprints what a Keras model computes, wherever its code came from."""

import functools
import hashlib
from collections.abc import Iterator, Sequence

import keras
import tensorflow as tf


def computation_digest(model: keras.Model) -> str:
    """Of its ops and constants, in training and out of it. Its variables are left out."""
    images, digest = tf.TensorSpec((1, *model.inputs[0].shape[1:])), hashlib.sha256()
    for training in False, True:
        call = tf.function(functools.partial(model, training=training), autograph=False)
        traced = call.get_concrete_function(images)
        graph = traced.graph.as_graph_def()
        bodies = [graph.node, *(function.node_def for function in graph.library.function)]
        digest.update(repr(sorted(list(_unnamed(nodes)) for nodes in bodies)).encode())
        for constant in (each for each in traced.captured_inputs if each.dtype != tf.resource):
            digest.update(tf.io.serialize_tensor(constant).numpy())
    return digest.hexdigest()


def _unnamed(nodes: Sequence[tf.compat.v1.NodeDef]) -> Iterator[str]:
    """Keras and TensorFlow number names as they go, so those differ from one build to the next."""
    places = {node.name: place for place, node in enumerate(nodes)}
    for node in nodes:
        sources = (each.lstrip("^").partition(":") for each in node.input)
        inputs = [(places.get(name), output) for name, _, output in sources]
        options = {
            name: hashlib.sha256(value.SerializeToString(deterministic=True)).hexdigest()
            for name, value in sorted(node.attr.items())
            if not (name.startswith("_") or value.HasField("func") or value.list.func)
        }
        yield repr((node.op, inputs, options))
