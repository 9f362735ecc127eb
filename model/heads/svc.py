"""A support vector classifier, with a sigmoid for each class.

Its sums are in float64: they cancel too much for float32 to stay within 1e-5 of the library.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import tensorflow as tf

from histoline.model.heads.dense import Floats, by_gradient
from histoline.model.heads.tables import Tables


@dataclass(frozen=True)
class Kernel:
    kind: Literal["linear", "rbf", "polynomial"]
    gamma: float = 1.0
    degree: int = 1

    def of(self, products: tf.Tensor, row_squares: tf.Tensor, squares: tf.Tensor) -> tf.Tensor:
        """From two sets of vectors' dot products, and their squared lengths: a column, a row."""
        if self.kind == "rbf":
            return tf.exp(self.gamma * (2 * products - row_squares - squares))
        return products if self.kind == "linear" else (self.gamma * products + 1) ** self.degree


@dataclass(frozen=True)
class SvcHead(Tables):
    mean: Floats
    scale: Floats
    kernel: Kernel
    vectors: Floats  # [vectors, features], standardised.
    # From the kernel's values to the margin of class i against j, for each pair i < j.
    coefficients: Floats
    intercepts: Floats
    # From each class's score to its log odds. With two classes, the second's alone.
    slopes: Floats
    offsets: Floats

    def logits(self, pooled: tf.Tensor) -> tf.Tensor:
        """As scikit-learn scores a class: by its votes, and by its margins to break ties."""
        margins, (first, second) = self._margins(pooled), self._pairs()
        if len(self.slopes) == 1:
            odds = self.offsets - self.slopes * margins
            return tf.cast(tf.concat([-odds, odds], axis=1) / 2, tf.float32)
        wins = tf.cast(margins >= 0, tf.float64)
        votes = tf.matmul(wins, first) + tf.matmul(1 - wins, second)
        sums = tf.matmul(margins, first - second)
        odds = self.offsets + self.slopes * (votes + sums / (3 * (tf.abs(sums) + 1)))
        return tf.cast(tf.math.log(tf.sigmoid(odds) + 1e-30), tf.float32)

    def attribute(self, pooled: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Votes have no gradient, so it is of the class's mean margin against the others."""
        first, second = self._pairs()
        sides = (first - second) / (first.shape[1] - 1)
        return by_gradient(lambda x: tf.matmul(self._margins(x), sides), pooled, self.mean, target)

    def _margins(self, pooled: tf.Tensor) -> tf.Tensor:
        rows = tf.cast(tf.subtract(pooled, self.mean) / self.scale, tf.float64)
        products = tf.matmul(rows, self.table(self.vectors, float), transpose_b=True)
        squares = np.einsum("ij,ij->i", self.vectors, self.vectors, dtype=float)
        similarities = self.kernel.of(products, tf.reduce_sum(rows * rows, 1, True), squares)
        return tf.matmul(similarities, self.table(self.coefficients)) + self.intercepts

    def _pairs(self) -> tuple[Floats, Floats]:
        """Each pair's first and second class, one-hot."""
        classes = np.eye(max(2, len(self.slopes)))
        first, second = np.triu_indices(len(classes), 1)
        return classes[first], classes[second]
