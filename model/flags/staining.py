"""Flags an image whose stain is far weaker or stronger than in its class's training images."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import tensorflow as tf

from histoline.model.heads.dense import Floats
from histoline.model.preprocessing import Tensors, thinned
from histoline.model.stain_normalisation import to_density

# Nuclei take up much the same stain in all tissue, however few of them an image has.
DARKEST_SHARE = 0.01
USUAL_QUANTILES = 0.02, 0.98
# Beyond the usual, as factors. Leaving out each of Kather's training and validation slides in turn,
# the first is the widest at which fading to 55% changes no answer without a flag.
FADING, OVERSTAINING = 1.35, 1.22
# In optical density. Bare glass has so little that a factor would be no margin.
LEAST_MARGIN = 0.05


def stain_strength(images: tf.Tensor) -> tf.Tensor:
    """From RGB [N, height, width, 3] in 0..255 to the optical density of the darkest pixels."""
    grey = tf.reduce_mean(thinned(images, 2), 3)
    count = grey.shape[1] * grey.shape[2]
    darkest = tf.math.top_k(-tf.reshape(grey, (-1, count)), int(count * DARKEST_SHARE) + 1)
    return to_density(-darkest.values[:, -1])


@dataclass(frozen=True)
class StainLimits:
    """For each class, since a faded tumour is as pale as well-stained stroma."""

    least: Floats
    most: Floats

    @classmethod
    def of(cls, strengths_by_class: list[Floats]) -> Self:
        usual = [np.quantile(each, USUAL_QUANTILES) for each in strengths_by_class]
        low, high = np.array(usual, np.float32).T
        return cls(
            least=np.minimum(low / FADING, low - LEAST_MARGIN),
            most=np.maximum(high * OVERSTAINING, high + LEAST_MARGIN),
        )

    def flags(self, strengths: tf.Tensor, classes: tf.Tensor) -> Tensors:
        return {
            "faded": strengths < tf.gather(self.least, classes),
            "overstained": strengths > tf.gather(self.most, classes),
        }
