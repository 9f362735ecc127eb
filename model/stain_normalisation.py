"""Stain normalisation in stock ops, so that it is part of the exported graph.

Both methods aim at fixed references, so an image's result does not depend on the training set.
An image with too little tissue to measure is left as it is.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

# Optical densities of haematoxylin and eosin, and their 99th-percentile concentrations, from the
# reference implementation of Macenko et al., ISBI 2009.
STAINS = np.array([[0.5626, 0.7201, 0.4062], [0.2159, 0.8012, 0.5581]], np.float32)
CONCENTRATIONS = np.array([1.9705, 1.0308], np.float32)

# RGB to LMS, and log LMS to l, alpha and beta: Reinhard et al., IEEE CG&A 21(5), 2001.
_TO_LMS = np.array([[0.3811, 0.5783, 0.0402], [0.1967, 0.7244, 0.0782], [0.0241, 0.1288, 0.8444]]).T
_TO_LAB = np.array([[1, 1, 1], [1, 1, -2], [1, -1, 0]]).T / np.sqrt([3, 6, 2])
USUAL_COLOUR = np.array([180, 125, 180])
LAB_MEAN = (np.log10(USUAL_COLOUR @ _TO_LMS) @ _TO_LAB).astype(np.float32)
LAB_DEVIATION = np.array([0.2, 0.04, 0.01], np.float32)

TISSUE_DENSITY = 0.15
LEAST_TISSUE = 0.05
# Past this gain, normalising would paint stain where there is only noise.
MOST_GAIN = 4.0
LEAST_ANGLE = 0.05  # Radians between the two stains; nearer ones cannot be told apart.
SAMPLED_PIXELS = 10_000

# From all of an image's pixels [n, 3], and a sample of its tissue, to the new pixels.
type Method = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def normalise_stain(images: tf.Tensor, method: str) -> tf.Tensor:
    """RGB floats [n, height, width, 3] in 0..255. `method` is none, macenko or reinhard."""
    if method == "none":
        return images
    chosen = {"macenko": _macenko, "reinhard": _reinhard}[method]
    return tf.map_fn(lambda image: _normalise(image, chosen), images)


def to_density(pixels: tf.Tensor) -> tf.Tensor:
    return -tf.math.log((pixels + 1) / 256)


def from_density(density: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(256 * tf.exp(-density) - 1, 0, 255)


def _normalise(image: tf.Tensor, method: Method) -> tf.Tensor:
    height, width, _ = image.shape
    step = max(1, int((height * width / SAMPLED_PIXELS) ** 0.5))
    sample = tf.reshape(image[::step, ::step], (-1, 3))
    density = to_density(sample)
    # Grey pixels, such as a dim background or a black border, hold no stain.
    colour = tf.reduce_max(density, 1) - tf.reduce_min(density, 1)
    is_tissue = (tf.reduce_mean(density, 1) > TISSUE_DENSITY) & (colour > TISSUE_DENSITY / 2)
    tissue = tf.gather(sample, tf.where(is_tissue)[:, 0])
    return tf.cond(
        tf.reduce_mean(tf.cast(is_tissue, tf.float32)) >= LEAST_TISSUE,
        lambda: tf.reshape(method(tf.reshape(image, (-1, 3)), tissue), image.shape),
        lambda: image,
    )


def _macenko(pixels: tf.Tensor, tissue: tf.Tensor) -> tf.Tensor:
    density = to_density(tissue)
    _, vectors = tf.linalg.eigh(tf.matmul(density, density, transpose_a=True))
    # The first axis points along the densities, and the second towards haematoxylin.
    plane = tf.stack([vectors[:, 2], vectors[:, 1]])
    towards = np.stack([STAINS.sum(axis=0), STAINS[0] - STAINS[1]])
    plane *= tf.where(tf.reduce_sum(plane * towards, 1, keepdims=True) < 0, -1.0, 1.0)
    along, across = tf.unstack(tf.matmul(density, plane, transpose_b=True), 2, axis=1)
    angles = tf.atan2(across, along)
    high, low = _upper_percentile(angles), -_upper_percentile(-angles)

    def restained() -> tf.Tensor:
        inverse = tf.stack([[-tf.sin(low), tf.sin(high)], [tf.cos(low), -tf.cos(high)]])
        unmix = tf.matmul(plane, inverse / tf.sin(high - low), transpose_a=True)
        strongest = _upper_percentile(tf.transpose(tf.matmul(density, unmix)))
        gain = CONCENTRATIONS / tf.maximum(strongest, CONCENTRATIONS / MOST_GAIN)
        return from_density(tf.matmul(to_density(pixels), tf.matmul(unmix * gain, STAINS)))

    return tf.cond(high - low > LEAST_ANGLE, restained, lambda: pixels)


def _upper_percentile(values: tf.Tensor) -> tf.Tensor:
    """The 99th, along the last axis."""
    return tf.math.top_k(values, tf.shape(values)[-1] // 100 + 1).values[..., -1]


def _reinhard(pixels: tf.Tensor, tissue: tf.Tensor) -> tf.Tensor:
    to_lms, to_lab = _TO_LMS.astype(np.float32), (_TO_LAB / np.log(10)).astype(np.float32)

    def lab(rgb: tf.Tensor) -> tf.Tensor:
        return tf.matmul(tf.math.log(tf.matmul(rgb, to_lms) + 1), to_lab)

    mean, variance = tf.nn.moments(lab(tissue), axes=[0])
    gain = LAB_DEVIATION / tf.maximum(tf.sqrt(variance), LAB_DEVIATION / MOST_GAIN)
    moved = (lab(pixels) - mean) * gain + LAB_MEAN
    lms = tf.exp(tf.matmul(moved, np.linalg.inv(to_lab))) - 1
    return tf.clip_by_value(tf.matmul(lms, np.linalg.inv(to_lms)), 0, 255)
