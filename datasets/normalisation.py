"""Evens out how labels, patients and other values were typed."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher

from histoline.common.errors import InputError
from histoline.datasets.inventory import Listing

# A class is taken for a typo of another that is this much larger and this much like it.
LARGER_BY, LIKENESS = 10, 0.8
MAX_CLASSES = 200


def with_unified_case(images: list[Listing], known_classes: Iterable[str]) -> list[Listing]:
    """`Benign` and `benign` are one class, as `P01` and `p01` are one patient."""
    labels = _spellings(image.label for image in images)
    labels |= _spellings(image.label for image in images if not image.is_external)
    labels |= _spellings(known_classes)
    groups = _spellings(image.group for image in images if image.group)
    names = {name for image in images for name in image.columns}
    values = {n: _spellings(i.columns[n] for i in images if n in i.columns) for n in names}
    return [
        image.changed(
            label=labels[image.label.casefold()],
            group=image.group and groups[image.group.casefold()],
            columns={name: values[name][value.casefold()] for name, value in image.columns.items()},
        )
        for image in images
    ]


def _spellings(words: Iterable[str]) -> dict[str, str]:
    """The commonest spelling of each word."""
    counts = Counter(words)
    return {word.casefold(): word for word in sorted(counts, key=lambda w: (counts[w], w))}


def refuse_misspelt_classes(images: list[Listing], confirmed: Collection[str | None]) -> None:
    counts = Counter(image.label for image in images if not image.is_external)
    if len(counts) > MAX_CLASSES:
        raise InputError(
            f"{len(counts):,} classes are more than the limit of {MAX_CLASSES}. Are the folders, "
            "or is the label column, really patients or files?"
        )
    for (common, many), (rare, few) in itertools.combinations(counts.most_common(), 2):
        if rare not in confirmed and _looks_misspelt(rare, common, many >= LARGER_BY * few):
            first = next(image for image in images if image.label == rare)
            raise InputError(
                f"The class {rare!r} ({f'row {first.row}' if first.row else first.path}) looks "
                f"like a misspelling of {common!r}. Correct it, or confirm it with "
                f'--set "data.label_map.{rare}={rare}".'
            )


def _looks_misspelt(rare: str, common: str, is_much_rarer: bool) -> bool:
    one, other = (re.sub(r"[\s_.,]|(?<=\w)-(?=\w)", "", name.casefold()) for name in (rare, common))
    if not (one + other).isalpha():  # Such as grades, or HER2+ and HER2-.
        return False
    return one == other or (is_much_rarer and SequenceMatcher(a=one, b=other).ratio() > LIKENESS)
