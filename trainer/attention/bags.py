"""The bags that a model learns from, with their tiles' features cut down to fit in memory."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import BaseModel

from histoline.datasets.bags import bags_of, unit_of
from histoline.datasets.inventory import Inventory, find_class
from histoline.model.heads.dense import Floats
from histoline.trainer.features import LabelledFeatures, Labels, Standard
from histoline.trainer.folds import numbered_groups

# More score no better. A million tiles then take a gigabyte.
COMPONENTS = 256
SAMPLED_TILES = 4096


class Bagging(BaseModel, frozen=True):
    """Of the training and validation tiles, by path."""

    unit: str  # What a bag is: a slide or a patient.
    classes: list[str]
    names: dict[str, str]
    verdicts: dict[str, int] = {}  # The classes of tiles that a review labelled.

    @classmethod
    def of(cls, inventory: Inventory) -> Self:
        classes, fitted_on = inventory.classes, [i for i in inventory.images if i.split != "test"]
        return cls(
            unit=unit_of(inventory),
            classes=classes,
            names={i.path: name for name, own in bags_of(fitted_on).items() for i in own},
            verdicts={
                i.path: classes.index(
                    find_class(i.tile.verdict, classes, f"A tile of {i.tile.slide}")
                )
                for i in fitted_on
                if i.tile and i.tile.verdict
            },
        )


@dataclass(frozen=True)
class Bags:
    """A tile with a verdict is one more bag, of its own, which is learnt from but not scored."""

    names: list[str]
    tiles: list[Floats]
    labels: Labels
    patients: Labels
    is_verdict: np.ndarray

    def chosen(self, mask: np.ndarray) -> Self:
        rows = np.flatnonzero(mask)
        return replace(
            self,
            names=[self.names[row] for row in rows],
            tiles=[self.tiles[row] for row in rows],
            labels=self.labels[rows],
            patients=self.patients[rows],
            is_verdict=self.is_verdict[rows],
        )

    @property
    def whole(self) -> Self:
        return self.chosen(~self.is_verdict)

    def weights(self, sides: Labels) -> Floats:
        """An equal share for each side. Its verdicts together weigh no more than its bags."""
        kinds = 2 * sides + self.is_verdict
        counts = np.bincount(kinds)
        weights = 1 / np.maximum(counts[kinds], counts[2 * sides])
        return np.asarray(weights / np.bincount(sides, weights)[sides] / len(set(sides)), "f")


def read_bags(
    features: LabelledFeatures, bagging: Bagging, groups: Mapping[str, str], standard: Standard
) -> tuple[Bags, Floats]:
    """With the matrix that takes features, less their mean, to the tiles' components."""
    rows: dict[str, list[int]] = defaultdict(list)
    for row, path in enumerate(features.paths):
        rows[bagging.names[path]].append(row)
    projection = _principal_axes(features, list(rows.values()), standard)
    # Bag after bag, so that each is a view.
    order = np.concatenate(list(rows.values()))
    places, tiles = np.argsort(order), np.empty((len(order), projection.shape[1]), "f")
    for own, block in features.numbered():
        tiles[places[own]] = (block - standard.mean) @ projection
    reviewed = {path: row for row, path in enumerate(features.paths) if path in bagging.verdicts}
    firsts = [own[0] for own in rows.values()]
    bags = Bags(
        names=[*rows, *reviewed],
        tiles=np.split(tiles, places[firsts[1:]]) + [tiles[[places[r]]] for r in reviewed.values()],
        labels=np.array([*features.labels[firsts], *(bagging.verdicts[p] for p in reviewed)]),
        patients=numbered_groups(features.paths, groups)[[*firsts, *reviewed.values()]],
        is_verdict=np.arange(len(rows) + len(reviewed)) >= len(rows),
    )
    return bags, projection


def _principal_axes(
    features: LabelledFeatures, bags: Sequence[list[int]], standard: Standard
) -> Floats:
    """From a sample to which the bags give tiles in turn, so that no slide dominates."""
    from sklearn.utils.extmath import randomized_svd  # Slow to import.

    turns, random = np.empty(len(features.paths)), np.random.default_rng(0)
    for own in bags:
        turns[own] = random.permutation(len(own)) + random.random()
    is_sampled = turns.argsort().argsort() < SAMPLED_TILES
    sample = np.concatenate([block[is_sampled[rows]] for rows, block in features.numbered()])
    sample -= standard.mean
    sample /= standard.scale
    *_, axes = randomized_svd(sample, min(COMPONENTS, *sample.shape), n_iter=2, random_state=0)
    return np.asarray(axes.T / standard.scale[:, None], "f")
