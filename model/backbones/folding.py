"""Runs any Keras model as plain TensorFlow ops, with batch norm, scaling and padding folded.

Frozen weights become constants. Those let oneDNN fuse each convolution with its bias and
activation, and cache its weights. A transformer's are too large for that.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any
from weakref import WeakValueDictionary

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from histoline.model.backbones.vit.layers import TransformerLayer
from histoline.model.private_keras import calls_in, run_with

CONVOLUTIONS = (layers.Conv2D, layers.DepthwiseConv2D)
# A kernel up to this size is written into each graph that uses it. Passed in from outside a loop,
# it is no constant to oneDNN, whose swish then takes ten times as long on one image with AVX2.
MOST_INLINED = 2**18

type Neighbours = dict[int, keras.Layer]  # By the convolution's id.
_KERNELS: WeakValueDictionary[object, tf.Tensor] = WeakValueDictionary()


def run_folded(
    model: keras.Model, inputs: Any, *, learns: bool = False, dtype: tf.DType = tf.float32
) -> Any:
    """The same values as `model(inputs, training=False)`.

    With `learns`, the trainable weights stay variables. The batch norms must be frozen.
    `dtype` holds from the first convolution on, and suits only a model with no other weights.
    """
    norms, paddings = _foldable(model)
    folded = set(map(id, [*norms.values(), *paddings.values()]))

    def call(layer: keras.Operation, *arguments: Any, **options: Any) -> Any:
        if id(layer) in folded:
            return arguments[0]
        if isinstance(layer, keras.Function):
            return run_folded(layer, arguments[0], learns=learns, dtype=dtype)
        is_live = learns and bool(getattr(layer, "trainable_weights", ()))
        if type(layer) in CONVOLUTIONS:
            kernel, bias = _weights(layer, norms.get(id(layer)), is_live)
            padding = "SAME" if id(layer) in paddings else layer.padding.upper()
            return _convolve(tf.cast(arguments[0], dtype), layer, kernel, bias, padding)
        return _apply(layer, is_live, *arguments, **options)

    return run_with(model, inputs, call)


def _foldable(model: keras.Model) -> tuple[Neighbours, Neighbours]:
    """The batch norms after convolutions, and the paddings before them."""
    norms, paddings = {}, {}
    for first, second in _pairs(model):
        is_linear = getattr(first, "activation", None) is keras.activations.linear
        is_norm = isinstance(second, layers.BatchNormalization) and second.axis in (-1, 3)
        if type(first) in CONVOLUTIONS and is_linear and is_norm:
            norms[id(first)] = second
        if type(second) in CONVOLUTIONS and _pads_as_same(first, second):
            paddings[id(second)] = first
    return norms, paddings


def _pairs(model: keras.Model) -> Iterator[tuple[keras.Operation, keras.Operation]]:
    """Layers that are called once, of which the first feeds the second and nothing else."""
    nodes = calls_in(model)
    readers = Counter(id(tensor) for node in nodes for tensor in node.input_tensors)
    readers.update(map(id, model.outputs))
    calls = Counter(id(node.operation) for node in nodes)
    makers = {id(node.outputs[0]): node.operation for node in nodes}
    for node in nodes:
        for link in map(id, node.input_tensors[:1]):
            maker = makers.get(link)
            if readers[link] == calls[id(maker)] == calls[id(node.operation)] == 1:
                yield maker, node.operation


def _pads_as_same(layer: keras.Operation, convolution: keras.Layer) -> bool:
    if type(layer) is not layers.ZeroPadding2D or convolution.padding != "valid":
        return False
    if None in layer.input.shape[1:3]:
        return False
    axes = zip(layer.input.shape[1:3], convolution.kernel_size, convolution.strides, strict=True)
    totals = [max(0, kernel - (side % stride or stride)) for side, kernel, stride in axes]
    same = [(total // 2, total - total // 2) for total in totals]
    return list(layer.padding) == same and convolution.dilation_rate == (1, 1)


def _weights(
    layer: keras.Layer, norm: layers.BatchNormalization | None, is_live: bool
) -> tuple[Any, Any]:
    read = tf.convert_to_tensor if is_live else _value
    kernel, is_depthwise = read(layer.kernel), isinstance(layer, layers.DepthwiseConv2D)
    channels = tuple(kernel.shape[2 if is_depthwise else 3 :])
    bias = read(layer.bias) if layer.use_bias else np.zeros(math.prod(channels), np.float32)
    if norm is not None:
        gain, shift = _gain_and_shift(norm)
        kernel, bias = kernel * gain.reshape(channels), bias * gain + shift
    return kernel, bias


def _convolve(
    inputs: tf.Tensor, layer: keras.Layer, kernel: Any, bias: Any, padding: str
) -> tf.Tensor:
    is_depthwise = isinstance(layer, layers.DepthwiseConv2D)
    # On a single cell, as in a squeeze-and-excitation gate, a matrix product starts quicker.
    is_dense = not is_depthwise and inputs.shape[1:3] == kernel.shape[:2] == (1, 1)
    is_dense = is_dense and layer.groups == 1
    kernel = kernel[0, 0] if is_dense else kernel
    if not tf.is_tensor(kernel):
        kernel, bias = (each.astype(inputs.dtype.as_numpy_dtype) for each in (kernel, bias))
        kernel = tf.constant(kernel) if kernel.size <= MOST_INLINED else _shared(kernel)
    if is_dense:
        outputs = tf.matmul(tf.reshape(inputs, (-1, kernel.shape[0])), kernel)
        outputs = _activate(tf.nn.bias_add(outputs, bias), layer)
        return tf.reshape(outputs, (-1, 1, 1, kernel.shape[1]))
    convolution = tf.nn.depthwise_conv2d if is_depthwise else tf.nn.conv2d
    strides = (1, *layer.strides, 1)
    outputs = convolution(inputs, kernel, strides, padding, dilations=layer.dilation_rate)
    return _activate(tf.nn.bias_add(outputs, bias), layer)


def _shared(kernel: np.ndarray) -> tf.Tensor:
    """One tensor for equal values, so that an export stores it once however many graphs use it."""
    key = kernel.shape, kernel.dtype, hashlib.sha256(kernel.tobytes()).digest()
    with tf.init_scope():
        return _KERNELS.setdefault(key, tf.constant(kernel))


def _gain_and_shift(norm: layers.BatchNormalization) -> tuple[np.ndarray, np.ndarray]:
    gain = _value(norm.gamma) if norm.scale else 1
    gain = gain / np.sqrt(_value(norm.moving_variance) + norm.epsilon)
    return gain, (_value(norm.beta) if norm.center else 0) - _value(norm.moving_mean) * gain


def _rescale(inputs: tf.Tensor, layer: keras.Layer) -> tf.Tensor:
    """As one convolution, since arithmetic that broadcasts over three colours is slow."""
    levels = np.repeat(np.array([0, 256], np.float32), 3).reshape(2, 1, 1, 3)
    with tf.init_scope():
        shift, high = np.asarray(layer.call(tf.constant(levels)))[:, 0, 0]
    gain = (high - shift) / 256
    if (gain == 1).all() and not shift.any():
        return inputs
    return tf.nn.bias_add(tf.nn.conv2d(inputs, np.diag(gain)[None, None], 1, "VALID"), shift)


def _scales_colours(layer: keras.Operation, inputs: Any) -> bool:
    if type(layer) is layers.Rescaling:
        is_by_channel = np.broadcast(layer.scale, layer.offset).ndim < 2
    else:
        is_by_channel = type(layer) is layers.Normalization and layer.axis in ((-1,), (3,))
    return is_by_channel and inputs.shape.rank == 4 and inputs.shape[3] == 3


def _apply(layer: keras.Operation, is_live: bool, *arguments: Any, **options: Any) -> Any:
    if _scales_colours(layer, arguments[0]):
        return _rescale(arguments[0], layer)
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
    if is_live or isinstance(layer, TransformerLayer):
        return layer.call(*arguments, **options)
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
