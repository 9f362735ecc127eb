"""What is usual for a model's training images, and the flags that say when an image is not."""

import math
from dataclasses import dataclass

import tensorflow as tf

from histoline.model.explanations.evidence import EVEN_CONCENTRATION, WEAK_STRENGTH
from histoline.model.flags.defects import FLAGGED_SHARES, DefectLimits
from histoline.model.flags.offsets import Offsetting
from histoline.model.flags.staining import StainLimits
from histoline.model.heads.dense import Floats
from histoline.model.preprocessing import Tensors
from histoline.model.shift import OFFSETS


@dataclass(frozen=True)
class Familiarity:
    """An image is unfamiliar where its features are further from `mean` than `scale`."""

    mean: Floats
    scale: Floats

    def distance(self, pooled: tf.Tensor) -> tf.Tensor:
        offsets = tf.subtract(pooled, self.mean) / self.scale
        return tf.sqrt(tf.reduce_sum(offsets * offsets, axis=1))

    def embedding(self, pooled: tf.Tensor) -> tf.Tensor:
        """Standardised, so that its entries' mean square is the square of the distance."""
        return tf.subtract(pooled, self.mean) / self.scale * math.sqrt(len(self.mean))


@dataclass(frozen=True)
class TrainingProfile:
    familiarity: Familiarity
    defects: DefectLimits
    # The bounds on an image's shorter side and on its longer side.
    least_sides: Floats
    most_sides: Floats
    # For each class, the median peak on its own images: of the default map, and of the classic.
    typical_strengths: Floats
    typical_classic_strengths: Floats
    staining: StainLimits | None = None
    offsetting: Offsetting | None = None

    def place(self, raw: Tensors, *, has_all_members: bool = True) -> Tensors:
        """What every signature says about where an image lies among the training images."""
        if self.offsetting is None:
            return {}
        features = raw["pooled"][:, self.offsetting.columns] if has_all_members else raw["pooled"]
        return {OFFSETS: self.offsetting.offsets(raw["colour"], features)}

    def screen(self, raw: Tensors) -> Tensors:
        """What every signature says about an image besides its class."""
        unfamiliarity = self.familiarity.distance(raw["pooled"])
        is_odd_size = (raw["sides"] < self.least_sides) | (raw["sides"] > self.most_sides)
        flags = {"unfamiliar": unfamiliarity > 1, "unusual_size": tf.reduce_any(is_odd_size, 1)}
        logs = tf.nn.log_softmax(raw["logits"])
        entropy = -tf.reduce_sum(tf.exp(logs) * logs, axis=1)
        return {
            "flags": _named(flags | self._blemishes(raw)),
            "unfamiliarity": unfamiliarity,
            "uncertainty": tf.clip_by_value(entropy / math.log(logs.shape[1]), 0, 1),
        }

    def _blemishes(self, raw: Tensors) -> Tensors:
        defects = self.defects.flags(raw["cells"])
        if self.staining is None:
            return defects
        # Glass and blur are pale, and ink is dark, whatever the stain.
        is_clean = ~tf.reduce_any(list(defects.values()), axis=0)
        stain = self.staining.flags(raw["stain"], tf.argmax(raw["logits"], axis=1))
        return defects | {name: is_raised & is_clean for name, is_raised in stain.items()}

    def judge_map(self, raw: Tensors) -> Tensors:
        typical = tf.gather(self.typical_strengths, raw["heatmap_class"])
        is_weak = raw["heatmap_strength"] <= WEAK_STRENGTH * typical
        is_even = raw["heatmap_concentration"] < EVEN_CONCENTRATION
        # Only a focal map has a peak to speak of.
        at_peak = self.defects.find(raw["peak_cell"]) & ~(is_weak | is_even)[:, None]
        return {
            "typical_strength": typical,
            "typical_classic_strength": tf.gather(
                self.typical_classic_strengths, raw["heatmap_class"]
            ),
            "evidence": tf.where(is_weak, "none", tf.where(is_even, "even", "focal")),
            "peak_on": _named(dict(zip(FLAGGED_SHARES, tf.unstack(at_peak, axis=1), strict=True))),
        }


def _named(flags: Tensors) -> tf.Tensor:
    """For each image, the names of its raised flags, with spaces between them."""
    words = [tf.where(is_raised, f"{name} ", "") for name, is_raised in flags.items()]
    return tf.strings.strip(tf.strings.join(words))
