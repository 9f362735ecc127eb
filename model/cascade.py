"""Early exit: one member answers where it is confident, and the others see only the rest."""

from dataclasses import dataclass

import tensorflow as tf

from histoline.model.decision import OperatingPoint
from histoline.model.flags.profile import Familiarity
from histoline.model.stages import Head


@dataclass(frozen=True)
class Cascade:
    member: int  # Its place in the ensemble.
    columns: slice  # Of its features, among the ensemble's.
    head: Head
    familiarity: Familiarity
    threshold: float
    point: OperatingPoint | None = None  # Confidence is measured from its threshold.

    def confidence(self, logits: tf.Tensor, unfamiliarity: tf.Tensor) -> tf.Tensor:
        """From 0.5 to 1: the best class's lead over the next, divided by the unfamiliarity.

        Two linear heads part further, the further an image lies from their training images.
        """
        logits = logits + self.point.offsets if self.point else logits
        best, second = tf.unstack(tf.math.top_k(logits, 2).values, axis=1)
        return tf.sigmoid(tf.math.divide_no_nan(best - second, unfamiliarity))

    def defers(self, logits: tf.Tensor, pooled: tf.Tensor) -> tf.Tensor:
        return self.confidence(logits, self.familiarity.distance(pooled)) <= self.threshold
