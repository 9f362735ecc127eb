"""Fits the rule for a whole slide's answer, for a model that learned from outlined slides.

A small tumour is outvoted by a slide's other tiles, and any normal slide has some tiles that are
called tumour. So the rule takes a top share of the tiles, and has a threshold of its own.
"""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from histoline.datasets.bags import bags_of
from histoline.datasets.inventory import Inventory
from histoline.model.aggregator import Aggregator, log_odds
from histoline.model.heads.dense import Floats
from histoline.trainer.calibration import calibrated
from histoline.trainer.heads.search import score

TOP_SHARES = 1, 0.25, 0.1, 0.03, 0.01, 0.003
# Each slide is rebuilt from this many tiles at most.
MOST_TILES = 20_000
SAME_LOSS = 0.01
FEWEST_OF_A_CLASS = 2


class SampledSlide(BaseModel, frozen=True):
    """A validation slide, of which the cap and the outlines have left only some tiles."""

    stands_for: dict[str, float]  # By a tile's path: how many of the slide's tiles.
    labels: set[str]
    unoutlined: int

    @classmethod
    def all_in(cls, inventory: Inventory) -> list[Self]:
        counts = {each.slide: each.left_out for each in inventory.slides}
        slides = bags_of(image for image in inventory.split("validation") if image.tile)
        return [
            cls(
                stands_for={i.path: i.tile.stands_for for i in tiles if i.tile},
                labels={image.label for image in tiles},
                unoutlined=counts[name].get("unoutlined", 0),
            )
            for name, tiles in slides.items()
        ]


def fit_slide_rule(
    slides: Sequence[SampledSlide],
    validated: Mapping[str, Sequence[float]],
    classes: Sequence[str],
    positive: int,
) -> Aggregator:
    """A slide is positive if any of its tiles is. With too few of a kind, slides get no class."""
    truth = np.array([classes[positive] in slide.labels for slide in slides], int)
    if np.bincount(truth, minlength=2).min() < FEWEST_OF_A_CLASS:
        return Aggregator(positive_index=positive, is_meaningful=False)
    negative = [
        path
        for slide, own in zip(slides, truth, strict=True)
        if not own
        for path in slide.stands_for
    ]
    rebuilt = [_rebuilt(slide, negative, validated) for slide in slides]
    rules = [Aggregator(positive_index=positive, top_share=share) for share in TOP_SHARES]
    fits = [
        _best_line(log_odds([rule.combine(rows)[positive] for rows in rebuilt]), truth)
        for rule in rules
    ]
    least = min(loss for loss, _ in fits)
    alike = [pair for pair in zip(rules, fits, strict=True) if pair[1][0] < least + SAME_LOSS]
    # The largest of those would miss a smaller tumour, and the smallest take a speck for one.
    rule, (_, line) = alike[len(alike) // 2]
    return rule.model_copy(update={"calibration": line, "chosen_on": len(slides)})


def _rebuilt(
    slide: SampledSlide, negative: list[str], validated: Mapping[str, Sequence[float]]
) -> Floats:
    """Its tiles in their true proportions. Negative slides' tiles stand in for the unoutlined."""
    weights = [*slide.stands_for.values(), *[slide.unoutlined / len(negative)] * len(negative)]
    ends = np.cumsum(weights)
    count = min(MOST_TILES, round(ends[-1]))
    drawn = ends.searchsorted((np.arange(count) + 0.5) * ends[-1] / count)
    paths = [*slide.stands_for, *negative]
    return np.array([validated[paths[row]] for row in drawn])


def _best_line(scores: Floats, truth: np.ndarray) -> tuple[float, tuple[float, float]]:
    """The loss, and the slope and intercept from the scores to the log odds."""

    middle = scores.mean()  # Far from zero, the search can stall.
    slopes, biases, logits = calibrated(scores[:, None] - middle, truth, sought=(1,))
    slope, bias = float(slopes[0, 1] - slopes[0, 0]), float(biases[1] - biases[0])
    return score({}, logits, truth).loss, (slope, bias - slope * float(middle))
