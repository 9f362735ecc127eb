"""Assigns images to splits, keeping each patient or slide, and each image's copies, together."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from histoline.common.disjoint_sets import DisjointSets
from histoline.common.errors import InputError
from histoline.datasets.bags import bags_of
from histoline.datasets.balancing import balance, share_out
from histoline.datasets.covering import Floats
from histoline.datasets.inventory import SPLITS, ImageRecord, Split
from histoline.datasets.ledger import Ledger


def assign_splits(
    images: Sequence[ImageRecord],
    ledger: Ledger,
    set_aside: Sequence[ImageRecord] = (),
    *,
    by_bags: bool = False,
) -> list[ImageRecord]:
    """Splits that the data names come first, then the ledger's; the other images are drawn.

    Where the data names only some splits, the rest come from its images that have none, or
    else out of its training images. Images that are `set_aside` get no split, but still show
    which patients belong together. `by_bags` evens out slides or patients, and not tiles.
    """
    all_units = units_of([*images, *set_aside], by_group=ledger.settings.by == "group")
    units = all_units[: len(images)]
    named = _first_sides(
        (u, i.split) for u, i in zip(units, images, strict=True) if not i.is_external
    )
    sides = [image.split or named.get(unit) for unit, image in zip(units, images, strict=True)]
    missing = [split for split in SPLITS if split not in sides]
    open_splits = [s for s in SPLITS if s == "train" or s in missing or not missing]
    if any(image.is_external for image in images):  # Nothing else joins a separate test set.
        open_splits = [split for split in open_splits if split != "test"]
    pool = [n for n, side in enumerate(sides) if side is None or (missing and side == "train")]
    pooled = [images[n] for n in pool]
    former = ledger.former_sides([*images, *set_aside])
    kept = _kept_sides(pooled, [former[n] for n in pool], open_splits)
    drawn = _draw(pooled, _numbered([units[n] for n in pool]), kept, open_splits, ledger, by_bags)
    for index, split in zip(pool, drawn, strict=True):
        sides[index] = split
    return [image.changed(split=side) for image, side in zip(images, sides, strict=True)]


def assign_folds(
    images: Sequence[ImageRecord],
    ledger: Ledger,
    set_aside: Sequence[ImageRecord],
    count: int,
    *,
    by_bags: bool = False,
) -> Iterator[list[ImageRecord]]:
    """Each fold is tested once, and is the validation split of the fold before it."""
    joined = units_of([*images, *set_aside], by_group=ledger.settings.by == "group")
    units = _numbered(joined[: len(images)])
    if max(units) + 1 < max(count, 3):
        raise InputError(
            f"{count} folds need more patients, slides or images than {max(units) + 1}"
        )
    folds = share_out(*_strata(images, units, by_bags), count, ledger.settings.seed)
    labels, of_image = np.array([image.label for image in images]), folds[units]
    for tested, following in zip(used := np.unique(folds), np.roll(used, -1), strict=True):
        in_test, in_validation = of_image == tested, of_image == following
        # Training comes first for a class that no other fold has.
        is_needed = ~np.isin(labels, labels[~in_test & ~in_validation])
        in_validation &= ~np.isin(units, np.array(units)[is_needed])
        # Where that leaves no validation split, `assign_splits` draws one.
        rest = "train" if in_validation.any() else None
        yield [
            image.changed(split="test" if is_test else "validation" if is_validation else rest)
            for image, is_test, is_validation in zip(images, in_test, in_validation, strict=True)
        ]


def _kept_sides(
    pool: list[ImageRecord], former: list[set[Split]], open_splits: list[Split]
) -> list[set[Split]]:
    """Each image's side; none for a new one; or two, where two patients have turned out as one."""
    otherwise: set[Split] = {"train"} if any(image.split is None for image in pool) else set()
    return [
        sides if image.split is None else sides & set(open_splits) or otherwise
        for image, sides in zip(pool, former, strict=True)
    ]


def _draw(
    images: list[ImageRecord],
    units: list[int],
    kept: list[set[Split]],
    open_splits: list[Split],
    ledger: Ledger,
    by_bags: bool,
) -> list[Split]:
    if not images:
        return []
    settled = [min(sides) if len(sides) == 1 else None for sides in kept]
    # A new patient follows the earlier image that one of theirs is a copy of.
    hints = [
        side or (None if sides or image.split else ledger.digests.get(image.digest))
        for side, sides, image in zip(settled, kept, images, strict=True)
    ]
    former = np.zeros((max(units) + 1, len(SPLITS)), bool)
    for unit, sides in zip(units, kept, strict=True):
        former[unit, list(map(SPLITS.index, sides))] = True
    for unit, side in _first_sides(zip(units, hints, strict=True)).items():
        former[unit] = [side == split for split in SPLITS]
    fractions = np.array(ledger.settings.fractions) * np.isin(SPLITS, open_splits)
    places = balance(*_strata(images, units, by_bags), fractions, former, ledger.settings.seed)
    return [side or SPLITS[places[unit]] for side, unit in zip(settled, units, strict=True)]


def _strata(
    images: Sequence[ImageRecord], units: list[int], by_bags: bool
) -> tuple[Floats, Floats]:
    if by_bags:
        unit_of = {image.path: unit for image, unit in zip(images, units, strict=True)}
        # A tile stands for its bag. A bag in several units is counted in each.
        pairs = {(name, unit_of[i.path]): i for name, bag in bags_of(images).items() for i in bag}
        images, units = list(pairs.values()), [unit for _, unit in pairs]
    classes = _counts(units, [image.label for image in images])
    subtypes = _counts(units, [(image.label, image.subtype) for image in images])
    # Classes are balanced first: many small subtypes must not outvote them.
    return classes, np.hstack([*[classes] * round(subtypes.shape[1] / classes.shape[1]), subtypes])


def _first_sides(sides: Iterable[tuple[int, Split | None]]) -> dict[int, Split]:
    """Each unit's side. Training wins: what has been trained on can never be tested again."""
    first: dict[int, Split] = {}
    for unit, side in sides:
        if side is not None:
            first[unit] = min(side, first.get(unit, side), key=SPLITS.index)
    return first


def units_of(images: Sequence[ImageRecord], *, by_group: bool) -> list[int]:
    """Number the sets of images that must stay together. A shared image joins two groups."""
    together = DisjointSets[int]()
    first_with: dict[tuple[str, str], int] = {}
    for index, image in enumerate(images):
        group = image.group_key if by_group else None
        for kind, tie in ("copy", image.identity), ("group", group):
            if tie is not None:
                together.merge(index, first_with.setdefault((kind, tie), index))
    return _numbered([together[index] for index in range(len(images))])


def _numbered(values: Sequence[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(value, len(numbers)) for value in values]


def _counts(units: list[int], values: Sequence[Hashable]) -> Floats:
    columns = _numbered(values)
    counts = np.zeros((max(units) + 1, max(columns) + 1))
    np.add.at(counts, (units, columns), 1)
    return counts
