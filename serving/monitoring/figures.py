"""What a stretch of one version's answers comes to."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from histoline.model.answers import FLAGS
from histoline.model.export.info import ModelInfo
from histoline.model.shift import FEWEST_IMAGES, PARTS, Reference
from histoline.serving.monitoring.tally import ANY_FLAG, Tally

SEVERAL = 5  # Patients.


@dataclass(frozen=True)
class Distance:
    """How far the images lie from the training data, in each of `PARTS`. The limit is 1.

    A log names no patient, so they are judged both as one patient's and as several patients'.
    """

    verdict: Literal["differs", "may_differ", "within", "cannot_tell"]
    words: str
    as_one: dict[str, float] = field(default_factory=dict)
    as_several: dict[str, float] = field(default_factory=dict)

    @property
    def is_past_a_limit(self) -> bool:
        return self.verdict in ("differs", "may_differ")

    @classmethod
    def of(cls, tally: Tally, reference: Reference | None) -> Self:
        if reference is None:
            reason = "The model is from an earlier release, or was trained on too few patients."
            return cls("cannot_tell", f"It has nothing to compare them with. {reason}")
        if tally.placed < FEWEST_IMAGES:
            words = f"That takes {FEWEST_IMAGES} different images with their offsets, and there "
            return cls("cannot_tell", f"{words}were {tally.placed}.")
        mean = np.asarray(tally.offsets) / tally.placed
        if len(mean) <= PARTS["embedding"].start:
            return cls("cannot_tell", "Their offsets are not this model's.")
        one, several = (
            reference.distances(np.tile(mean, (count, 1)), np.full(count, tally.placed / count))
            for count in (1, SEVERAL)
        )
        colour, cause = reference.colour_words(mean), "another site, stain or scanner"
        if words := _further(one, "one usual patient's", colour):
            return cls("differs", f"{words} That points to {cause}.", one, several)
        if words := _further(several, f"{SEVERAL} usual patients'", colour):
            words += f" They may be of one unusual slide. If it lasts, that points to {cause}."
            return cls("may_differ", words, one, several)
        words = "The images are as near the training data as new patients of its own site are."
        return cls("within", words, one, several)


def _further(distances: dict[str, float], whose: str, colour: str) -> str:
    """Empty where none is past the limit."""
    if not (over := [name for name, distance in distances.items() if distance > 1]):
        return ""
    words = f"The images lie further from the training data than {whose}, in {' and '.join(over)}."
    return f"{words} They are {colour}." if "colour" in over else words


@dataclass(frozen=True)
class Figures:
    tally: Tally
    flags: dict[str, float]  # Shares, where any image came with flags.
    classes: dict[str, float]
    uncertainty: float | None
    shift: Distance

    @classmethod
    def of(cls, tally: Tally, info: ModelInfo | None) -> Self:
        names = [ANY_FLAG, *FLAGS, *tally.flags] if tally.screened else []
        calls = _calls(tally, info)
        return cls(
            tally=tally,
            flags={name: tally.flags[name] / tally.screened for name in names},
            classes={name: n / calls.total() for name, n in calls.items() if calls.total()},
            uncertainty=tally.uncertainty / tally.rated if tally.rated else None,
            shift=Distance.of(tally, info.reference)
            if info
            else Distance("cannot_tell", "This version's limits are not known."),
        )


def _calls(tally: Tally, info: ModelInfo | None) -> Counter[str]:
    if info is None:
        return Counter(dict(sorted(tally.labels.items())))
    # With an operating point, the likeliest class need not be the one that is called.
    indices = tally.indices if info.operating_point else tally.indices + tally.likeliest
    calls = Counter({name: indices[index] for index, name in enumerate(info.classes)})
    calls.update(tally.labels)
    return calls
