"""Sets the positive class's threshold, on validation images that the head was not fitted on."""

import math

import numpy as np

from histoline.common.errors import InputError
from histoline.model.decision import OperatingPoint
from histoline.model.heads.dense import Floats
from histoline.settings.evaluation import DecisionSettings
from histoline.trainer.cascade import allowed_disagreements
from histoline.trainer.features import Labels


def fit_point(
    asked: DecisionSettings,
    classes: list[str],
    positive: str,
    rows: Floats,
    labels: Labels,
    unit: str | None = None,
) -> OperatingPoint:
    """The threshold that costs the other class least, and holds on the next image too.

    With a `unit`, the rows are those of all the training and validation bags, out of fold.
    """
    assert asked.goal
    (figure, share), index = asked.goal, classes.index(positive)
    guarded = index if figure == "sensitivity" else 1 - index
    scores, sign = rows[:, index], 1 if figure == "sensitivity" else -1
    own = np.sort(sign * scores[labels == guarded])
    if (misses := allowed_disagreements(len(own), share)) < 0:
        needed = math.ceil(share / (1 - share) - 1e-9)
        what = f"training or validation {unit}s" if unit else "validation images"
        raise InputError(
            f"decision.{figure}={share:g} needs {needed:,} {what} of {classes[guarded]}, not "
            f"{len(own):,}. Add some, {'' if unit else 'give validation more of split.fractions, '}"
            "or ask for less."
        )
    # Halfway to the next image, so that rounding in another batch or server moves neither.
    beyond = max((sign * scores)[sign * scores < own[misses]], default=min(sign, 0))
    threshold = np.clip(np.float32(sign * (own[misses] + beyond) / 2), 1e-7, 1 - 1e-7)
    is_called = scores >= threshold
    return OperatingPoint(
        positive_class=positive,
        positive_index=index,
        threshold=float(threshold),
        figure=figure,
        asked=share,
        validation_sensitivity=np.mean(is_called[labels == index]),
        validation_specificity=np.mean(~is_called[labels != index]),
    )
