"""The networks that keras.applications lacks, without their dense layers: a head replaces those."""

import keras
from keras import layers


def alexnet(images: keras.KerasTensor) -> keras.KerasTensor:
    """The five convolutions in one tower, with no local response normalisation."""
    maps = layers.Conv2D(96, 11, 4, "same", activation="relu", name="conv1")(images)
    for number, (filters, side) in enumerate([(256, 5), (384, 3), (384, 3), (256, 3)], start=2):
        if number <= 3:
            maps = layers.MaxPooling2D(3, 2)(maps)
        layer = layers.Conv2D(filters, side, 1, "same", activation="relu", name=f"conv{number}")
        maps = layer(maps)
    return maps


def lenet5(images: keras.KerasTensor) -> keras.KerasTensor:
    """C1 to C5, padded, so that its maps span the whole image at any size."""
    maps = images
    for number, filters in enumerate((6, 16, 120), start=1):
        if number > 1:
            maps = layers.AveragePooling2D(2)(maps)
        maps = layers.Conv2D(filters, 5, 1, "same", activation="tanh", name=f"conv{number}")(maps)
    return maps


def small_cnn(images: keras.KerasTensor) -> keras.KerasTensor:
    """Histoline's own design: four strided convolutions, each with batch norm and ReLU."""
    maps = images
    for number, filters in enumerate((32, 64, 128, 256), start=1):
        maps = layers.Conv2D(filters, 3, 2, "same", use_bias=False)(maps)
        maps = layers.ReLU(name=f"block{number}")(layers.BatchNormalization()(maps))
    return maps


NETWORKS = {network.__name__: network for network in (alexnet, lenet5, small_cnn)}
