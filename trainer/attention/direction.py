"""Finds the direction, among the tiles' features, in which one class's bags stand out.

A tile's score is its place along it, in standard deviations of all tiles. Its attention is a
softmax of the scores in its bag, and the bag's score is their mean under that attention.

Where few tiles show the diagnosis, gradient descent from one start learns the slides by heart. So
each kind of tissue in the class's bags is tried as a start, and each step is an exact ridge fit on
the attended features. The other bags' most suspicious tiles are then the examples to tell it from.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve

from histoline.model.aggregator import attended
from histoline.model.heads.dense import Floats
from histoline.trainer.attention.bags import Bags

STARTS, REFINED, AVERAGED = 32, 16, 4
STEPS = 8
CLUSTERED_TILES = 3000
# Relative to the features' total variance, as the linear head's is.
PENALTY = 2e-3


@dataclass(frozen=True)
class Search:
    bags: Bags
    weights: Floats
    signs: Floats  # 1 for the class's bags, and -1 for the others.
    spread: Floats  # The tiles' covariance.
    penalty: Floats

    @classmethod
    def of(cls, bags: Bags, label: int, spread: Floats, nuisances: Floats) -> "Search":
        sides = (bags.labels == label).astype(np.int64)
        penalty = nuisances.T @ nuisances + PENALTY * np.eye(len(spread), dtype="f")
        return cls(bags, bags.weights(sides), np.asarray(2 * sides - 1, "f"), spread, penalty)

    def starts(self) -> Floats:
        """[components, starts]: towards the class's mean, and towards each cluster of its tiles."""
        from sklearn.cluster import KMeans  # Slow to import.

        own = [tiles for tiles, sign in zip(self.bags.tiles, self.signs, strict=True) if sign > 0]
        random, each = np.random.default_rng(0), -(-CLUSTERED_TILES // len(own))
        drawn = [tiles[random.permutation(len(tiles))[:each]] for tiles in own]
        sample = np.unique(np.concatenate(drawn), axis=0)
        clusters = KMeans(min(STARTS, len(sample)), n_init=1, max_iter=10, random_state=0)
        means = np.stack([tiles.mean(axis=0) for tiles in self.bags.tiles])
        targets = np.vstack([self._contrast @ means, clusters.fit(sample).cluster_centers_])
        return unit(solve(self.spread + self.penalty, targets.T, assume_a="pos"), self.spread)

    def direction(self, starts: Floats, sharpness: float) -> Floats:
        directions = self._best(starts, sharpness, REFINED)
        for _ in range(STEPS):
            # Half steps, or the attention jumps back and forth between two sets of tiles.
            directions = unit(directions + self._refitted(directions, sharpness), self.spread)
        return unit(self._best(directions, sharpness, AVERAGED).mean(axis=1), self.spread)

    @property
    def _contrast(self) -> Floats:
        return self.weights * self.signs

    def _best(self, directions: Floats, sharpness: float, count: int) -> Floats:
        scores = bag_scores(self.bags, directions, sharpness)
        separation = self._contrast @ scores / (scores.std(axis=0) + 1e-9)
        return directions[:, np.argsort(-separation)[:count]]

    def _refitted(self, directions: Floats, sharpness: float) -> Floats:
        attention = sharpness * directions
        pooled = np.stack([attended(tiles @ attention).T @ tiles for tiles in self.bags.tiles], 1)
        centred = pooled - (self.weights @ pooled)[:, None]
        grams = (centred * self.weights[:, None]).mT @ centred
        # Few bags give a poor covariance. The sharper the attention, the more like tiles they vary.
        grams += self.penalty + min(1, sharpness / 2) * self.spread
        found = solve(grams, (self._contrast @ centred)[..., None], assume_a="pos")
        return unit(found[..., 0].T, self.spread)


def bag_scores(bags: Bags, directions: Floats, sharpness: float) -> Floats:
    scores = (tiles @ directions for tiles in bags.tiles)
    return np.stack([(attended(sharpness * own) * own).sum(axis=0) for own in scores])


def unit(directions: Floats, spread: Floats) -> Floats:
    """Scaled so that the tiles' scores have a standard deviation of one."""
    return directions / np.sqrt((spread @ directions * directions).sum(axis=0) + 1e-12)


def spread_of(bags: Bags) -> Floats:
    """Each bag counts once, however many tiles it has."""
    return np.asarray(sum(each.T @ each / len(each) for each in bags.tiles) / len(bags.tiles), "f")
