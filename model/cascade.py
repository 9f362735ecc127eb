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

    def defers(self, logits: tf.Tensor) -> tf.Tensor:
        logits = logits + self.point.offsets if self.point else logits
        return tf.reduce_max(tf.nn.softmax(logits), axis=1) <= self.threshold
