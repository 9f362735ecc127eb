"""Random forests and boosted trees. All trees descend together, a level at a time."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from histoline.model.heads.dense import Floats
from histoline.model.heads.tables import Tables

type Indices = NDArray[np.int32]


@dataclass(frozen=True)
class TreeHead(Tables):
    """Every tree's nodes in one table. A leaf is its own child, so a descent can rest there."""

    roots: Indices
    features: Indices
    thresholds: Floats
    children: Indices  # [nodes, 2]: for a value at most the threshold, and for one above it.
    values: Floats  # [nodes, classes]: what the tree would add if it ended at this node.
    depth: int
    sums_are_probabilities: bool  # As in a forest. Boosted trees add up to logits.
    deviation: Floats  # Each feature's, in training.

    def logits(self, pooled: tf.Tensor) -> tf.Tensor:
        leaves = self._descend(pooled)[0][-1]
        values = tf.gather(self.table(self.values), leaves)
        sums = tf.reduce_sum(tf.cast(values, tf.float64), axis=1)
        return tf.cast(tf.math.log(sums + 1e-9) if self.sums_are_probabilities else sums, "float32")

    def attribute(self, pooled: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Trees have no gradient. Each split credits its feature with the change that it makes.

        In the map, a feature weighs for the class where being high earned it that credit, and
        against the class where being low did.
        """
        nodes, is_high = (tf.stack(each, axis=2) for each in self._descend(pooled))
        of_target = nodes * self.values.shape[1] + tf.cast(target, tf.int32)[:, None, None]
        values = tf.gather(tf.reshape(self.table(self.values), [-1]), of_target)
        changes = values[:, :, 1:] - values[:, :, :-1]
        count, width = tf.shape(pooled)[0], len(self.deviation)
        features = tf.gather(self.table(self.features), nodes[:, :, :-1])
        slots = features + width * tf.range(count)[:, None, None]
        signed, plain = (
            tf.reshape(tf.math.unsorted_segment_sum(each, slots, count * width), (-1, width))
            for each in (tf.where(is_high, changes, -changes), changes)
        )
        return signed / self.deviation, plain

    def _descend(self, pooled: tf.Tensor) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """The nodes [N, trees] at each level, and which way each split went."""
        features, thresholds = self.table(self.features), self.table(self.thresholds)
        children = tf.reshape(self.table(self.children), [-1])
        nodes, turns = [tf.tile(self.roots[None], (tf.shape(pooled)[0], 1))], []
        for _ in range(max(self.depth, 1)):
            values = tf.gather(pooled, tf.gather(features, nodes[-1]), batch_dims=1)
            turns.append(values > tf.gather(thresholds, nodes[-1]))
            nodes.append(tf.gather(children, 2 * nodes[-1] + tf.cast(turns[-1], tf.int32)))
        return nodes, turns
