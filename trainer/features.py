"""A split's pooled features, and the statistics that standardise them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from histoline.model.heads.dense import Floats

type Labels = NDArray[np.int64]

ROWS_PER_BLOCK = 1024
MOST_HELD_BYTES = 200_000_000


@dataclass(frozen=True)
class LabelledFeatures:
    """Read in blocks of rows, as often as needed: all of them may not fit in memory."""

    blocks: Callable[[], Iterator[Floats]]
    labels: Labels
    digests: list[str]
    paths: list[str]

    @classmethod
    def of(cls, values: Floats, labels: Labels) -> "LabelledFeatures":
        parts = np.array_split(values, len(values) // ROWS_PER_BLOCK + 1)
        return cls(lambda: iter(parts), labels, [], [])

    def held(self) -> "LabelledFeatures":
        """In memory, if they are few: a training reads them dozens of times."""
        blocks = self.blocks()
        first = next(blocks)
        if first[0].nbytes * len(self.labels) > MOST_HELD_BYTES:
            return self
        kept = [first, *blocks]
        for block in kept:
            block.flags.writeable = False
        return replace(self, blocks=lambda: iter(kept))

    def originals(self) -> NDArray[np.int64]:
        """The rows that are no static copies. An image's copies follow it, under its path."""
        return np.sort(np.unique(self.paths, return_index=True)[1])

    def __add__(self, other: "LabelledFeatures") -> "LabelledFeatures":
        return LabelledFeatures(
            lambda: (block for each in (self, other) for block in each.blocks()),
            np.concatenate([self.labels, other.labels]),
            self.digests + other.digests,
            self.paths + other.paths,
        )

    def columns(self, chosen: slice) -> "LabelledFeatures":
        return replace(self, blocks=lambda: (block[:, chosen] for block in self.blocks()))

    def numbered(self) -> Iterator[tuple[slice, Floats]]:
        start = 0
        for block in self.blocks():
            yield slice(start, start + len(block)), block
            start += len(block)

    def array(self) -> Floats:
        whole = np.empty((0, 0), np.float32)
        for rows, block in self.numbered():
            if not rows.start:
                whole = np.empty((len(self.labels), block.shape[1]), np.float32)
            whole[rows] = block
        return whole


@dataclass(frozen=True)
class Standard:
    mean: Floats
    deviation: Floats
    # The deviations, enlarged so that the features' variances add up to one.
    scale: Floats

    @classmethod
    def of(cls, train: LabelledFeatures, widths: list[int], by_stage: bool = False) -> "Standard":
        """`widths` is each stage's number of features. Every class counts equally.

        So does every feature, or with `by_stage` every stage, which gives noisier heatmaps.
        """
        weights = balancing_weights(train.labels)
        mean = np.sum([weights[rows] @ block for rows, block in train.numbered()], axis=0)
        variance = np.sum([weights[rows] @ (b - mean) ** 2 for rows, b in train.numbered()], axis=0)
        # The floor keeps a channel that is nearly dead in training from exploding on a new image.
        stages = np.split(np.sqrt(variance), np.cumsum(widths)[:-1])
        deviation = np.concatenate([each + 0.01 * np.mean(each) + 1e-6 for each in stages])
        counts = np.repeat(widths, widths) * len(widths) if by_stage else sum(widths)
        return cls(mean, deviation, deviation * np.sqrt(counts).astype(np.float32))


def balancing_weights(labels: Labels) -> Floats:
    """Weights that add up to one, with an equal share for each class present."""
    weights = 1 / np.bincount(labels)[labels]
    return np.asarray(weights / weights.sum(), np.float32)
