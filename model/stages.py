"""The seam between the members and the head: feature maps, pooled into one vector."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import tensorflow as tf

from histoline.model.explanations.borders import frame
from histoline.model.heads.dense import Floats

# The axes that each view flips: none, a half turn, then the two mirror images.
VIEWS = ((), (1, 2), (2,), (1,))


@dataclass(frozen=True)
class Stage:
    """One layer of one member."""

    maps: tf.Tensor  # [views * N, h, w, channels]: all images in the first view, then the next.
    pooled: tf.Tensor  # [N, features], averaged over the views.
    is_last: bool
    views: int = 1
    # The features are the upper triangle of the channels' covariance, not the channels' means.
    is_covariance: bool = False
    has_hot_corners: bool = False  # As in the member's record.
    is_cut: bool = False  # The member's own last layers were left out.

    def weighted_sum(self, weights: tf.Tensor) -> tf.Tensor:
        """Maps [N, ..., h, w] whose means are the dot products of `pooled` and `weights`."""
        _, height, width, channels = self.maps.shape
        cells = tf.reshape(self.maps, (-1, height * width, channels))
        *several, features = weights.shape[1:]
        rows = tf.tile(tf.reshape(weights, (-1, math.prod(several), features)), (self.views, 1, 1))
        if self.is_covariance:
            cells = (cells - tf.reduce_mean(cells, axis=1, keepdims=True))[:, None]
            summed = tf.reduce_sum(tf.matmul(cells, _upper_triangles(rows, channels)) * cells, 3)
        else:
            summed = tf.matmul(rows, cells, transpose_b=True)
        views = tf.unstack(tf.reshape(summed, (self.views, -1, height, width)), self.views)
        return tf.reshape(_unflipped_mean(views), (-1, *several, height, width))

    def frame(self, weights: tf.Tensor, excess: Floats) -> tf.Tensor:
        """The part of those maps that padding gives every image. `excess` is as in `borders`."""
        _, height, width, _ = self.maps.shape
        seen = tf.reshape(frame(excess, weights, height, width), (-1, height, width))
        mean = _unflipped_mean([seen] * self.views)
        return tf.reshape(mean, (-1, weights.shape[1], height, width))


class Head(Protocol):
    def logits(self, pooled: tf.Tensor) -> tf.Tensor:
        """Their softmax is the probabilities."""

    def attribute(self, pooled: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For class `target[i]`: each feature's weight in the map, and its part of the evidence."""


def pool(stages: list[Stage]) -> tf.Tensor:
    return tf.concat([stage.pooled for stage in stages], axis=1)


def with_views(images: tf.Tensor, views: int) -> tf.Tensor:
    return tf.concat([_flip(images, axes) for axes in VIEWS[:views]], axis=0)


def _unflipped_mean(views: list[tf.Tensor]) -> tf.Tensor:
    return tf.add_n([_flip(*each) for each in zip(views, VIEWS, strict=False)]) / len(views)


def _flip(maps: tf.Tensor, axes: tuple[int, ...]) -> tf.Tensor:
    return tf.reverse(maps, axes) if axes else maps


def _upper_triangles(values: tf.Tensor, side: int) -> tf.Tensor:
    places = np.zeros((side, side), np.int32)
    places[np.triu_indices(side)] = 1 + np.arange(values.shape[2])
    return tf.gather(tf.pad(values, ((0, 0), (0, 0), (1, 0))), places, axis=2)
