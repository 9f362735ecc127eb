"""What a network's zero padding adds along the edges of a stage's maps.

A network can tell an edge by the zeros beyond it, and some channels answer to that whatever tissue
lies there. A head that weighs those channels would paint the same frame on every image.
"""

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from histoline.model.heads.dense import Floats

# The rows, and the columns, that are measured: two from each edge.
LINES = 0, 1, -2, -1
INSIDE = slice(2, -2)


def border_excess(maps: tf.Tensor) -> tf.Tensor:
    """From [N, h, w, channels] to [N, lines, channels]: each line's mean less the inside's."""
    _, height, width, channels = maps.shape
    inside = np.zeros((height, width), np.float32)
    inside[INSIDE, INSIDE] = 1
    if not inside.any():
        return tf.zeros((tf.shape(maps)[0], 2 * len(LINES), channels))
    lines = _lines(height, width)
    # The corners lie on two lines, and have huge activations of their own.
    lines *= lines.sum(axis=0) == 1
    probes = lines / lines.sum(axis=1, keepdims=True) - inside.ravel() / inside.sum()
    return tf.matmul(probes, tf.reshape(maps, (-1, height * width, channels)))


def frame(excess: Floats, weights: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """For weights [N, K, channels], what `excess` adds to each cell [N, K, h * w], centred."""
    lines = _lines(height, width)
    by_line = tf.matmul(weights, excess, transpose_b=True)
    return tf.matmul(by_line, lines - lines.mean(axis=1, keepdims=True))


def _lines(height: int, width: int) -> NDArray[np.float32]:
    """[lines, h * w]: which cells lie on each line."""
    rows, columns = np.indices((height, width)).reshape(2, -1)
    masks = [rows == n % height for n in LINES] + [columns == n % width for n in LINES]
    return np.array(masks, np.float32)
