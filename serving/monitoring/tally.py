"""Sums of a model's answers, which take the same room for any number of images."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from histoline.model.shift import OFFSETS, PARTS, Vectors

ANY_FLAG = "any"
# The outputs that are summed, with each one's rank and NumPy kind.
SUMMED = {
    "label": (1, "O"),
    "class_index": (1, "i"),
    "probabilities": (2, "f"),
    "flags": (1, "O"),
    "uncertainty": (1, "f"),
    OFFSETS: (2, "f"),
}
MOST_REMEMBERED = 1000

type Seen = dict[int, bool]  # Images' keys, the one that was last sent at the end.


@dataclass
class Tally:
    """An `output_filter` can leave any output out, so each has its own count."""

    images: int = 0
    signatures: Counter[str] = field(default_factory=Counter)
    # An image is in the first of these three that its outputs allow.
    labels: Counter[str] = field(default_factory=Counter)
    indices: Counter[int] = field(default_factory=Counter)
    likeliest: Counter[int] = field(default_factory=Counter)
    screened: int = 0
    flags: Counter[str] = field(default_factory=Counter)
    rated: int = 0
    uncertainty: float = 0
    placed: int = 0
    offsets: Vectors | float = 0

    @classmethod
    def total(cls, parts: Iterable["Tally"]) -> Self:
        total, names = cls(), [each.name for each in fields(cls)]
        for part in parts:
            for name in names:
                setattr(total, name, getattr(total, name) + getattr(part, name))
        return total

    def add(
        self, signature: str, images: int, outputs: Mapping[str, NDArray[Any]], seen: Seen
    ) -> None:
        """`seen` remembers images, so that one which is sent again adds nothing to the shift."""
        self.images += images
        self.signatures[signature] += images
        if "label" in outputs:
            self.labels.update(map(_text, outputs["label"]))
        elif "class_index" in outputs:
            self.indices.update(outputs["class_index"].tolist())
        elif "probabilities" in outputs:
            self.likeliest.update(outputs["probabilities"].argmax(axis=1).tolist())
        if "flags" in outputs:
            self.screened += images
            for raised in filter(None, outputs["flags"]):
                self.flags.update([ANY_FLAG, *_text(raised).split()])
        if "uncertainty" in outputs:
            values = outputs["uncertainty"][np.isfinite(outputs["uncertainty"])]
            self.rated += len(values)
            self.uncertainty += float(values.sum())
        if OFFSETS in outputs and len(rows := _unseen(outputs[OFFSETS], seen)):
            self.placed += len(rows)
            self.offsets = self.offsets + rows.sum(axis=0, dtype=float)


def _unseen(offsets: Vectors, seen: Seen) -> Vectors:
    """A health probe sends one image all day, whose own offsets would pass for a site's."""
    offsets, is_new = offsets[np.isfinite(offsets).all(axis=1)], []
    # Rounded, since the last bits depend on the batch.
    for colour in offsets[:, PARTS["colour"]].round(3).tolist():
        is_new.append(not seen.pop(key := hash(tuple(colour)), False))
        seen[key] = True
        if len(seen) > MOST_REMEMBERED:
            del seen[next(iter(seen))]
    return offsets[is_new]


def _text(value: bytes) -> str:
    return value.decode(errors="replace")
