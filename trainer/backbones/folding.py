"""Runs any frozen Keras model as plain TensorFlow ops, with constant weights and batch norm folded.

Constants let oneDNN fuse each convolution with its bias and activation, and cache its weights.
"""

import hashlib
from collections import Counter
from typing import Any
from weakref import WeakValueDictionary

import keras
import numpy as np
import tensorflow as tf
from keras import layers

_CONVOLUTIONS = (layers.Conv2D, layers.DepthwiseConv2D)
_KERNELS: WeakValueDictionary[object, tf.Tensor] = WeakValueDictionary()


def run_folded(model: keras.Model, inputs: Any) -> Any:
    """The same values as `model(inputs, training=False)`."""
    norm_after = _foldable_norms(model)
    folded = set(map(id, norm_after.values()))

    def call(layer: keras.Operation, *arguments: Any, **options: Any) -> Any:
        if id(layer) in folded:
            return arguments[0]
        if type(layer) in _CONVOLUTIONS:
            return _convolve(arguments[0], layer, norm_after.get(id(layer)))
        return _apply(layer, *arguments, **options)

    return model._run_through_graph(inputs, call_fn=call)


def _foldable_norms(model: keras.Model) -> dict[int, layers.BatchNormalization]:
    """Batch norms, by the id of the linear convolution that feeds them and nothing else."""
    nodes = [node for level in model._nodes_by_depth.values() for node in level]
    readers = Counter(id(tensor) for node in nodes for tensor in node.input_tensors)
    readers.update(map(id, model.outputs))
    calls = Counter(id(node.operation) for node in nodes)
    makers = {id(node.outputs[0]): node.operation for node in nodes}
    return {
        id(maker): node.operation
        for node in nodes
        if isinstance(node.operation, layers.BatchNormalization)
        and node.operation.axis in (-1, 3)
        and type(maker := makers.get(id(node.input_tensors[0]))) in _CONVOLUTIONS
        and getattr(maker, "activation", None) is keras.activations.linear
        and readers[id(node.input_tensors[0])] == calls[id(maker)] == calls[id(node.operation)] == 1
    }


def _convolve(
    inputs: tf.Tensor, layer: keras.Layer, norm: layers.BatchNormalization | None
) -> tf.Tensor:
    is_depthwise = isinstance(layer, layers.DepthwiseConv2D)
    kernel = _value(layer.kernel)
    channels = kernel[0, 0].size if is_depthwise else kernel.shape[3]
    bias = _value(layer.bias) if layer.use_bias else np.zeros(channels, np.float32)
    if norm is not None:
        gain, shift = _gain_and_shift(norm)
        kernel = kernel * (gain.reshape(kernel.shape[2:]) if is_depthwise else gain)
        bias = bias * gain + shift
    convolution = tf.nn.depthwise_conv2d if is_depthwise else tf.nn.conv2d
    strides = (1, *layer.strides, 1)
    outputs = convolution(
        inputs, _shared(kernel), strides, layer.padding.upper(), dilations=layer.dilation_rate
    )
    return _activate(tf.nn.bias_add(outputs, bias), layer)


def _shared(kernel: np.ndarray) -> tf.Tensor:
    """One tensor for equal values, so that an export stores it once however many graphs use it."""
    key = kernel.shape, hashlib.sha256(kernel.tobytes()).digest()
    with tf.init_scope():
        return _KERNELS.setdefault(key, tf.constant(kernel))


def _gain_and_shift(norm: layers.BatchNormalization) -> tuple[np.ndarray, np.ndarray]:
    gain = _value(norm.gamma) if norm.scale else 1
    gain = gain / np.sqrt(_value(norm.moving_variance) + norm.epsilon)
    return gain, (_value(norm.beta) if norm.center else 0) - _value(norm.moving_mean) * gain


def _apply(layer: keras.Operation, *arguments: Any, **options: Any) -> Any:
    if isinstance(layer, keras.Function):
        return run_folded(layer, arguments[0])
    if isinstance(layer, layers.BatchNormalization) and layer.axis in (-1, 3):
        gain, shift = _gain_and_shift(layer)
        return arguments[0] * gain + shift
    if isinstance(layer, layers.Activation):
        return _activate(arguments[0], layer)
    if isinstance(layer, layers.Reshape) and -1 not in layer.target_shape:
        return tf.reshape(arguments[0], (-1, *layer.target_shape))
    if len(keras.tree.flatten(arguments)) > 1:
        arguments = keras.tree.map_structure(_unfused, arguments)
    if "training" in options:
        options["training"] = False
    constants = [(each, tf.constant(_value(each))) for each in getattr(layer, "weights", [])]
    with keras.StatelessScope(constants):
        return layer.call(*arguments, **options)


def _unfused(value: Any) -> Any:
    """Keeps a convolution apart from the sum that follows it, at no cost in copying.

    TensorFlow's oneDNN kernel for the two keeps state between calls. Where the other summand is
    still in use, as a pooled stage is, two requests at once get wrong sums or crash the process.
    """
    return tf.ensure_shape(value, value.shape) if tf.is_tensor(value) else value


def _activate(inputs: tf.Tensor, layer: keras.Layer) -> tf.Tensor:
    if layer.activation is keras.activations.silu:
        # tf.nn.silu carries a custom gradient, whose IdentityN keeps the ops from being fused.
        return inputs * tf.sigmoid(inputs)
    return layer.activation(inputs)


def _value(variable: keras.Variable) -> np.ndarray:
    with tf.init_scope():
        return np.asarray(variable.numpy())
