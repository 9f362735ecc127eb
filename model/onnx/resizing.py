"""TensorFlow's antialiased resizing in plain ops. Runtimes differ on ONNX's own, or lack it."""

import numpy as np
import tensorflow as tf


def is_transposed(images: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """The rule of `preprocessing.fit`, for images [N, 3, H, W] that all have one size."""
    if height == width:
        return tf.constant(False)
    return (tf.shape(images)[2] - tf.shape(images)[3]) * (height - width) < 0


def fitted(images: tf.Tensor, height: int, width: int, transposed: tf.Tensor) -> tf.Tensor:
    """From [N, 3, H, W] to floats [N, height, width, 3]."""
    if images.shape[1:].is_fully_defined() and images.shape[2] == images.shape[3]:
        return tf.transpose(resized_planes(images, height, width), (0, 2, 3, 1))
    if tf.get_static_value(transposed) is not None:
        turned = _resized_and_turned(images, height, width)
        return tf.transpose(tf.reshape(turned, (-1, 3, width, height)), (0, 3, 2, 1))
    # Transposing after the resizing gives the same, and needs no branch.
    sides = tf.where(transposed, [width, height], [height, width])
    turned = _resized_and_turned(images, sides[0], sides[1])
    upright = tf.transpose(tf.reshape(turned, (-1, 3, width, height)), (0, 1, 3, 2))
    planes = tf.where(transposed, tf.reshape(turned, (-1, 3, height, width)), upright)
    return tf.transpose(planes, (0, 2, 3, 1))


def resized_planes(planes: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """For [..., H, W] of a known size, as two products. TensorFlow itself gives the weights."""
    if planes.shape[-2:] == (height, width):
        return planes
    down, across = _weights(planes.shape[-2], height), _weights(planes.shape[-1], width)
    return tf.matmul(down, tf.matmul(planes, across.T))


def _weights(old: int, new: int) -> np.ndarray:
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        return session.run(tf.image.resize(tf.eye(old)[..., None], (new, old), antialias=True))[
            ..., 0
        ]


def _resized_and_turned(images: tf.Tensor, height: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    """[N, 3, width, height]. Whole rows are quick to gather, so the columns become rows."""
    return _with_rows(tf.transpose(_with_rows(images, height), (0, 1, 3, 2)), width)


def _with_rows(images: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Each new row is a mean of the old ones under a triangle, which widens as they shrink."""
    old, new = (tf.cast(each, tf.float32) for each in (tf.shape(images)[2], count))
    step = old / new
    reach = tf.maximum(step, 1.0)
    centres = (tf.range(new)[:, None] + 0.5) * step - 0.5
    rows = tf.floor(centres - reach) + 1 + tf.range(tf.math.ceil(2 * reach))
    inside = tf.minimum(tf.maximum(rows, 0.0), old - 1)
    weights = tf.nn.relu(1 - tf.abs(rows - centres) / reach)
    weights *= tf.cast(tf.abs(rows - inside) < 0.5, tf.float32)
    weights /= tf.reduce_sum(weights, 1, keepdims=True)
    near = tf.cast(tf.gather(images, tf.cast(inside, tf.int32), axis=2), tf.float32)
    return tf.reduce_sum(near * weights[:, :, None], axis=3)
