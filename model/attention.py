"""Attention over a bag's tiles, in the graph: each tile's vote, and the bag's answer from them."""

from dataclasses import dataclass

import tensorflow as tf

from histoline.model.heads.dense import Floats
from histoline.model.preprocessing import Tensors, requiring

DECIDING_TILES = 16


@dataclass(frozen=True)
class Attention:
    mean: Floats
    weights: Floats  # [features, classes]

    def votes(self, raw: Tensors) -> tf.Tensor:
        """[N, 2, classes]: each tile's logits, and for each class its attention, as a logit."""
        attention = tf.matmul(tf.subtract(raw["pooled"], self.mean), self.weights)
        return tf.stack([raw["logits"], attention], axis=1)


def pool_votes(bags: tf.Tensor, class_count: int) -> Tensors:
    """Each string is one bag's votes, as raw floats. `Aggregator.weigh` is the same in NumPy.

    For each class: the bag's logit, and the tiles that have most of the attention.
    """

    def pool(bag: tf.Tensor) -> Tensors:
        length, size = tf.strings.length(bag), 2 * class_count * 4
        with requiring((length > 0) & (length % size == 0), f"a bag is votes of {size} bytes each"):
            votes = tf.reshape(tf.io.decode_raw(bag, tf.float32), (-1, 2, class_count))
        logits, attention = tf.unstack(tf.transpose(votes, (1, 2, 0)))
        shares = tf.nn.softmax(attention)
        top, tiles = tf.math.top_k(tf.pad(shares, ((0, 0), (0, DECIDING_TILES))), DECIDING_TILES)
        return {
            "logits": tf.reduce_sum(shares * logits, axis=1),
            "deciding": tf.where(tiles < tf.shape(votes)[0], tiles, -1),
            "deciding_shares": top,
        }

    outputs = {
        "logits": tf.TensorSpec([class_count]),
        "deciding": tf.TensorSpec([class_count, DECIDING_TILES], tf.int32),
        "deciding_shares": tf.TensorSpec([class_count, DECIDING_TILES]),
    }
    with requiring(tf.size(bags) > 0, "the request holds no bag"):
        return tf.map_fn(
            pool, tf.identity(bags), fn_output_signature=outputs, parallel_iterations=1
        )
