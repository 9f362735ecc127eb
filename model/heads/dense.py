"""Linear heads, logistic regression and the neural heads."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from histoline.model.heads.tables import Tables

type Floats = NDArray[np.floating]


@dataclass(frozen=True)
class DenseHead(Tables):
    """Layers of weights and biases on `pooled - mean`, with ReLU between them.

    Scaling and calibration are part of the weights.
    """

    mean: Floats
    layers: list[tuple[Floats, Floats]]

    def logits(self, pooled: tf.Tensor) -> tf.Tensor:
        values = tf.subtract(pooled, self.mean)
        for number, (weights, bias) in enumerate(self.layers):
            values = tf.nn.relu(values) if number else values
            values = tf.matmul(values, self.table(weights, np.float32)) + bias
        return values

    def attribute(self, pooled: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return by_gradient(self.logits, pooled, self.mean, target)


def by_gradient(
    scores: Callable[[tf.Tensor], tf.Tensor], pooled: tf.Tensor, mean: Floats, target: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The gradient of the target's score, and its product with the offset from `mean`."""
    with tf.GradientTape() as tape:
        tape.watch(pooled)
        every = scores(pooled)
    gradient = tape.gradient(every, pooled, tf.one_hot(target, every.shape[1], dtype=every.dtype))
    gradient = tf.ensure_shape(gradient, pooled.shape)
    return gradient, gradient * (pooled - mean)
