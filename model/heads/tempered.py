"""A stacked head, with its probabilities calibrated by a temperature."""

from dataclasses import dataclass

import tensorflow as tf

from histoline.model.stages import Head

# A class that no tree voted for is unlikely, not impossible.
LEAST_PROBABILITY = 1e-4


@dataclass(frozen=True)
class TemperedHead:
    plain: Head
    temperature: float = 1

    def logits(self, pooled: tf.Tensor) -> tf.Tensor:
        probabilities = tf.nn.softmax(self.plain.logits(pooled))
        return tf.math.log(probabilities + LEAST_PROBABILITY) / self.temperature

    def attribute(self, pooled: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.plain.attribute(pooled, target)
