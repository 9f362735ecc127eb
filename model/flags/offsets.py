"""Each image's offsets from the training images, by which `shift` notices a new site."""

from dataclasses import dataclass

import tensorflow as tf

from histoline.model.heads.dense import Floats
from histoline.model.preprocessing import thinned
from histoline.model.stain_normalisation import to_density

PIXEL_STEP = 4
# In optical density. Bare glass has too little for its hue to mean anything.
LEAST_DENSITY = 0.1


def measure_colour(images: tf.Tensor) -> tf.Tensor:
    """From RGB [N, height, width, 3] in 0..255 to [N, `shift.COLOURS`]."""
    density = to_density(thinned(images, PIXEL_STEP))
    red, green, blue = tf.unstack(tf.reduce_mean(density, (1, 2)), axis=1)
    mean, variance = tf.nn.moments(tf.reduce_mean(density, 3), (1, 2))
    # As shares of the stain, so that the amount of tissue does not count.
    shares = [red - blue, green - (red + blue) / 2, tf.sqrt(variance)]
    return tf.stack([mean, *(each / (mean + LEAST_DENSITY) for each in shares)], axis=1)


@dataclass(frozen=True)
class Offsetting:
    """A linear map, from an image's colour and then its features."""

    columns: slice  # Of the features that it takes, among the ensemble's.
    weights: Floats
    centre: Floats

    def offsets(self, colour: tf.Tensor, features: tf.Tensor) -> tf.Tensor:
        return tf.matmul(tf.concat([colour, features], axis=1), self.weights) - self.centre
