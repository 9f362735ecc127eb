"""Turns a keras.applications network into the one that timm's weights were trained in."""

import re
from pathlib import Path

import keras
import numpy as np
from keras import layers
from safetensors import safe_open

from histoline.model.backbones.registry import TimmWeights

_WEIGHTED = (layers.Conv2D, layers.DepthwiseConv2D, layers.BatchNormalization)


def with_timm_weights(network: keras.Model, source: TimmWeights, file: Path) -> keras.Model:
    if source.needs_new_graph:
        network = keras.models.clone_model(
            network, clone_function=_reconfigured, call_function=_padded_as_in_torch
        )
    for layer in network.layers:
        _adapt(layer, source)
    weighted = [layer for layer in network.layers if isinstance(layer, _WEIGHTED)]
    names = source.names([layer.name for layer in weighted])
    with safe_open(file, "numpy") as tensors:
        _require_no_more_layers(tensors.keys(), set(names.values()))
        for layer in weighted:
            layer.set_weights(_weights_of(layer, names[layer.name], tensors))
    return network


def _require_no_more_layers(stored: list[str], wanted: set[str]) -> None:
    """A deeper network of the same widths, as B1 is to B0, has every tensor that is wanted."""
    trunk = {name.partition(".")[0] for name in wanted}
    layers_stored = {name.rpartition(".")[0] for name in stored if name.partition(".")[0] in trunk}
    if extra := layers_stored - wanted:
        raise ValueError(f"it has {len(extra)} more layers, such as {min(extra)}")


def _reconfigured(layer: keras.Layer) -> keras.Layer:
    config = layer.get_config()
    if isinstance(layer, layers.BatchNormalization):
        config["scale"] = True
    if isinstance(layer, layers.Conv2D):
        config["use_bias"] = False
    # timm's ResNet is v1.5, which strides in the 3x3 convolution, not in the 1x1 before it.
    if strided := re.fullmatch(r"conv[345]_block1_([12])_conv", layer.name):
        config["strides"] = int(strided[1])
    return type(layer).from_config(config)


def _padded_as_in_torch(layer: keras.Layer, *inputs: object, **options: object) -> object:
    """PyTorch pads both sides alike, and counts the padding in an average."""
    is_strided = isinstance(layer, layers.Conv2D) and layer.strides != (1, 1)
    if (is_strided or isinstance(layer, layers.AveragePooling2D)) and layer.padding == "same":
        layer.padding = "valid"
        inputs = (layers.ZeroPadding2D(1)(*inputs),)
    return layer(*inputs, **options)


def _adapt(layer: keras.Layer, source: TimmWeights) -> None:
    if isinstance(layer, layers.Rescaling):  # EfficientNet's; the member normalises in front.
        layer.scale = 1.0
    elif isinstance(layer, layers.BatchNormalization):
        layer.epsilon = source.batch_norm_epsilon
    elif isinstance(layer, layers.ZeroPadding2D) and source.torch_padding:
        # The strided convolution that follows keeps its output size.
        layer.padding = tuple((after, after) for _, after in layer.padding)


def _weights_of(layer: keras.Layer, prefix: str, tensors: safe_open) -> list[np.ndarray]:
    def read(part: str) -> np.ndarray:
        return tensors.get_tensor(f"{prefix}.{part}")

    if isinstance(layer, layers.BatchNormalization):
        return list(map(read, ("weight", "bias", "running_mean", "running_var")))
    axes = (2, 3, 0, 1) if isinstance(layer, layers.DepthwiseConv2D) else (2, 3, 1, 0)
    kernel = read("weight").transpose(axes)
    return [kernel, read("bias")] if layer.use_bias else [kernel]
