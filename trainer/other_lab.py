"""An image as another lab might have made it: other stain, scale, focus and compression."""

import numpy as np
import tensorflow as tf

from histoline.trainer.augmentation import restained

STAIN_GAIN, LOG_CHANNEL_GAIN = 0.3, 0.35
MOST_CROPPED = 0.15
JPEG_QUALITIES = 60, 97
_BINOMIAL = np.array([1, 4, 6, 4, 1], np.float32) / 16  # A Gaussian of one pixel.
_BLUR = np.tile(np.outer(_BINOMIAL, _BINOMIAL)[:, :, None, None], (1, 1, 3, 1))


def as_from_another_lab(image: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """From RGB [height, width, 3] to a JPEG of the same size. `seed` is two integers."""
    draws = tf.random.stateless_uniform([9], seed, -1, 1)
    stains, channels = 1 + STAIN_GAIN * draws[:3], tf.exp(LOG_CHANNEL_GAIN * draws[3:6])
    recoloured = restained(tf.cast(image, tf.float32), stains, channels)
    refocused = _refocused(_magnified(recoloured, MOST_CROPPED * tf.abs(draws[6])), draws[7])
    worst, best = JPEG_QUALITIES
    return tf.raw_ops.EncodeJpegVariableQuality(
        images=tf.saturate_cast(tf.round(refocused), tf.uint8),
        quality=tf.cast(best - (best - worst) * tf.abs(draws[8]), tf.int32),
    )


def _magnified(image: tf.Tensor, cropped: tf.Tensor) -> tf.Tensor:
    sides = tf.shape(image)[:2]
    margins = tf.cast(tf.cast(sides, tf.float32) * cropped / 2, tf.int32)
    centre = tf.image.crop_to_bounding_box(
        image, *tf.unstack(margins), *tf.unstack(sides - 2 * margins)
    )
    return tf.image.resize(centre, sides, "bicubic")


def _refocused(image: tf.Tensor, amount: tf.Tensor) -> tf.Tensor:
    """1 blurs it, and -1 sharpens it as much."""
    padded = tf.pad(image, ((2, 2), (2, 2), (0, 0)), "SYMMETRIC")
    blurred = tf.nn.depthwise_conv2d(padded[None], _BLUR, (1, 1, 1, 1), "VALID")[0]
    return image + amount * (blurred - image)
