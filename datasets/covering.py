"""Places the few units that put every class in every split, as far as that is possible.

A small problem is solved exactly, and a large one by moving one unit at a time. Both stop after a
fixed amount of work, not of time, so that every machine finds the same answer.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

type Floats = NDArray[np.float64]
type Indices = NDArray[np.int64]
type Flags = NDArray[np.bool_]

UNPLACED = -1
# The most that is solved exactly: units times splits, classes times splits, and branches.
MOST_CHOICES, MOST_NEEDS, MOST_NODES = 600, 50, 100
ROUNDS, UNITS_TRIED = 30, 64


def cover(
    has_class: Flags, placing: Floats, missing: Floats, random: np.random.Generator
) -> Indices:
    """A split, or none, for each unit, at the least cost that can be found.

    `placing[unit, split]` is the cost of a choice, and `missing[class, split]` that of a gap.
    """
    is_small = placing.size <= MOST_CHOICES and missing.size <= MOST_NEEDS
    places = _solved(has_class, placing, missing) if is_small else None
    return _searched(has_class, placing, missing, random) if places is None else places


def _solved(has_class: Flags, placing: Floats, missing: Floats) -> Indices | None:
    """The variables: placed[unit, split], then missing[class, split]."""
    (unit_count, split_count), gaps = placing.shape, sparse.eye_array(missing.size)
    covering = sparse.kron(has_class.T.astype(float), sparse.eye_array(split_count))
    placed_once = sparse.kron(sparse.eye_array(unit_count), np.ones((1, split_count)))
    constraints = sparse.block_array([[covering, gaps], [placed_once, None]], format="csr")
    constraints.eliminate_zeros()
    least = np.concatenate([missing.ravel() > 0, np.full(unit_count, -np.inf)])
    most = np.concatenate([np.full(missing.size, np.inf), np.ones(unit_count)])
    solution = milp(
        np.concatenate([placing.ravel(), missing.ravel()]),
        constraints=LinearConstraint(constraints, least, most),
        integrality=1,
        bounds=Bounds(0, 1),
        options={"node_limit": MOST_NODES},
    )
    if solution.x is None:
        return None
    chosen = solution.x[: placing.size].reshape(placing.shape) > 0.5
    return np.where(chosen.any(axis=1), chosen.argmax(axis=1), UNPLACED)


def _searched(
    has_class: Flags, placing: Floats, missing: Floats, random: np.random.Generator
) -> Indices:
    """Fills each gap with the unit that gains most, also where that only moves the gap."""
    places, held = np.full(len(has_class), UNPLACED), np.zeros(missing.shape, int)
    units_of = [np.flatnonzero(column) for column in has_class.T]
    # The rarest classes have the least choice. Within a class, the dearest gap comes first.
    needs = sorted(np.argwhere(missing), key=lambda n: (len(units_of[n[0]]), n[0], -missing[*n]))
    for _ in range(ROUNDS):
        for label, split in needs:
            if held[label, split] or not len(units := units_of[label]):
                continue
            units = random.choice(units, min(len(units), UNITS_TRIED), replace=False)
            own, former = has_class[units], places[units]
            gains = own @ (missing[:, split] * (held[:, split] == 0))
            losses = (own * (missing * (held == 1)).T[former]).sum(axis=1) * (former != UNPLACED)
            best = np.argmin(losses - gains + placing[units, split])
            if losses[best] <= gains[best]:
                held[:, former[best]] -= own[best] * (former[best] != UNPLACED)
                held[:, split] += own[best]
                places[units[best]] = split
    return places
