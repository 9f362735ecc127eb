"""Finds the layers of a Keras model whose work a convolution next to them can take over."""

from collections import Counter
from collections.abc import Iterator

import keras
from keras import layers

from histoline.model.private_keras import calls_in

CONVOLUTIONS = (layers.Conv2D, layers.DepthwiseConv2D)

type Neighbours = dict[int, keras.Layer]  # By the convolution's id.


def foldable(model: keras.Model) -> tuple[Neighbours, Neighbours]:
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
