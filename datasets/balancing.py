"""Shares indivisible units (patients, slides, single images) among train, validation and test.

A plain stratified group split can leave a rare class out of training. Here the few units that put
every class in every split are placed first. The other units then even out each stratum's shares.
"""

import numpy as np

from histoline.datasets.covering import UNPLACED, Flags, Floats, Indices, cover

# The price of leaving one class out of train, validation or test. Each outweighs the next.
MISSING_CLASS_COST = np.array([1e7, 1e2, 1e5])
# The price of moving a unit to a split that it has not been in: only for a class's sake.
UNWANTED_COST = 10
# Units with the same classes can stand in for each other, so only a few are tried.
CANDIDATES_PER_CLASS_SET = 6


def balance(
    classes: Floats, strata: Floats, fractions: Floats, former: Flags, seed: int
) -> Indices:
    """Each unit's split, from its image counts per class and per stratum (a row per unit).

    A unit keeps its `former` split, or gets one of them. A split whose fraction is zero gets no
    other unit.
    """
    random = np.random.default_rng(seed)
    (in_use,) = np.nonzero(fractions)
    fractions = fractions[in_use] / fractions.sum()
    fixed = np.where(former.sum(axis=1) == 1, former.argmax(axis=1), UNPLACED)
    rows = np.isin(fixed, [UNPLACED, *in_use])
    places = np.where(fixed == UNPLACED, UNPLACED, np.searchsorted(in_use, fixed))[rows]
    if UNPLACED in places:
        wanted = former[rows][:, in_use]
        unwanted = ~wanted & wanted.any(axis=1, keepdims=True)
        costs = MISSING_CLASS_COST[in_use]
        _cover_classes(places, _shares(classes[rows]), fractions, costs, unwanted, random)
        _fill(places, _shares(strata[rows]), fractions, unwanted, random)
    fixed[rows] = in_use[places]
    return fixed


def share_out(classes: Floats, strata: Floats, count: int, seed: int) -> Indices:
    """Each unit's fold. Every class is in as many folds as it can be."""
    random, places = np.random.default_rng(seed), np.full(len(classes), UNPLACED)
    fractions, unwanted = np.full(count, 1 / count), np.zeros((len(classes), count), bool)
    _cover_classes(places, _shares(classes), fractions, np.full(count, 1e5), unwanted, random)
    _fill(places, _shares(strata), fractions, unwanted, random)
    return places


def _held(places: Indices, shares: Floats, split_count: int) -> Floats:
    return np.array([shares[places == split].sum(axis=0) for split in range(split_count)])


def _shares(counts: Floats) -> Floats:
    return counts / np.maximum(counts.sum(axis=0), 1)


def _cover_classes(
    places: Indices,
    shares: Floats,
    fractions: Floats,
    missing_cost: Floats,
    unwanted: Flags,
    random: np.random.Generator,
) -> None:
    (free,) = np.nonzero(places == UNPLACED)
    units = free[_candidates(np.hstack([shares[free] > 0, unwanted[free]]), random)]
    missing = (_held(places, shares, len(fractions)).T == 0) * missing_cost
    # Placing a unit costs more where it would overfill the split; chance breaks ties.
    overfill = np.transpose([np.maximum(shares[units] - f, 0).sum(axis=1) for f in fractions])
    placing = overfill + random.uniform(0.01, 0.1, overfill.shape) + UNWANTED_COST * unwanted[units]
    places[units] = cover(shares[units] > 0, placing, missing, random)


def _candidates(has_class: Flags, random: np.random.Generator) -> Indices:
    by_class_set: dict[bytes, list[int]] = {}
    for unit in random.permutation(len(has_class)):
        by_class_set.setdefault(has_class[unit].tobytes(), []).append(unit)
    return np.concatenate([units[:CANDIDATES_PER_CLASS_SET] for units in by_class_set.values()])


def _fill(
    places: Indices, shares: Floats, fractions: Floats, unwanted: Flags, random: np.random.Generator
) -> None:
    """Put each free unit where it least raises the chi-squared distance from `fractions`."""
    (free,) = np.nonzero(places == UNPLACED)
    held = _held(places, shares, len(fractions))
    # Large units go first, leaving small ones to even things out. The noise varies the split.
    sizes = shares[free].sum(axis=1) * random.lognormal(0, 1, len(free))
    order = free[np.argsort(-sizes)]
    for _ in range(2):  # The second pass reconsiders each unit with all the others in place.
        for unit in order:
            if places[unit] != UNPLACED:
                held[places[unit]] -= shares[unit]
            rises = (2 * held + shares[unit]) @ shares[unit] / fractions
            places[unit] = np.argmin(np.where(unwanted[unit], np.inf, rises))
            held[places[unit]] += shares[unit]
