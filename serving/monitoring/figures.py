"""What a stretch of one version's answers comes to."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from histoline.model.answers import FLAGS
from histoline.model.export.info import ModelInfo
from histoline.model.shift import FEWEST_IMAGES, PARTS, Reference
from histoline.serving.monitoring.tally import ANY_FLAG, Tally


@dataclass(frozen=True)
class Distance:
    """How far the images lie from the training data."""

    verdict: Literal["differs", "within", "cannot_tell"]
    words: str
    parts: dict[str, float]  # The limit is 1.

    @classmethod
    def of(cls, tally: Tally, reference: Reference | None, patients: int) -> Self:
        """A log names no patient, so the limit is that of the fewest that a window may hold."""
        if reference is None:
            reason = "The model is from an earlier release, or was trained on too few patients."
            return cls("cannot_tell", f"It has nothing to compare them with. {reason}", {})
        if tally.placed < FEWEST_IMAGES:
            words = f"That takes {FEWEST_IMAGES} different images with their offsets, and there "
            return cls("cannot_tell", f"{words}were {tally.placed}.", {})
        mean = np.asarray(tally.offsets) / tally.placed
        if len(mean) <= PARTS["embedding"].start:
            return cls("cannot_tell", "Their offsets are not this model's.", {})
        counts = np.full(patients, tally.placed / patients)
        parts = reference.distances(np.tile(mean, (patients, 1)), counts)
        whose = "one patient's" if patients == 1 else f"{patients} patients'"
        if not (over := [name for name, distance in parts.items() if distance > 1]):
            return cls("within", f"The images are as near the training data as {whose} are.", parts)
        words = f"The images lie further from the training data than {whose} would, in "
        words += f"{' and '.join(over)}. "
        if "colour" in over:
            words += f"They are {reference.colour_words(mean)}. "
        return cls("differs", f"{words}That points to another site, stain or scanner.", parts)


@dataclass(frozen=True)
class Figures:
    tally: Tally
    flags: dict[str, float]  # Shares, where any image came with flags.
    classes: dict[str, float]
    uncertainty: float | None
    shift: Distance

    @classmethod
    def of(cls, tally: Tally, info: ModelInfo | None, patients: int) -> Self:
        names = [ANY_FLAG, *FLAGS, *tally.flags] if tally.screened else []
        calls = _calls(tally, info)
        return cls(
            tally=tally,
            flags={name: tally.flags[name] / tally.screened for name in names},
            classes={name: n / calls.total() for name, n in calls.items() if calls.total()},
            uncertainty=tally.uncertainty / tally.rated if tally.rated else None,
            shift=Distance.of(tally, info.reference, patients)
            if info
            else Distance("cannot_tell", "This version's limits are not known.", {}),
        )


def _calls(tally: Tally, info: ModelInfo | None) -> Counter[str]:
    if info is None:
        return Counter(dict(sorted(tally.labels.items())))
    # With an operating point, the likeliest class need not be the one that is called.
    indices = tally.indices if info.operating_point else tally.indices + tally.likeliest
    calls = Counter({name: indices[index] for index, name in enumerate(info.classes)})
    calls.update(tally.labels)
    return calls
