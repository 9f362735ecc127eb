"""Finds the split that a manifest gives, under whatever heading, or says why it cannot."""

import re
from collections.abc import Sequence

from histoline.common.errors import InputError
from histoline.datasets.cells import EXTERNAL, MISSING
from histoline.datasets.inventory import Listing
from histoline.datasets.names import Split, read_split
from histoline.datasets.tables import Chosen, Table

# These promise a split, whatever they hold.
SPLIT_HEADING = re.compile(
    r"(\w+_)?(split|partition)s?(_?\w+)?|(cv_|k_?)?fold(_?(\d+|id|no|num|number|index))?"
    r"|train[_/]?(val(id)?[_/]?|or_|vs_)?test([_/]?val(id)?)?|(is_)?(hold|held)_?out"
)
# These hold a split if any cell speaks of one.
LOOSE_HEADING = re.compile(r"phase|mode|data_?set|(\w+_)?set|usage|use|purpose|cohort|group|stage")
OF_A_SPLIT = re.compile("train|(?<![a-z])test(?!i[cs])|hold_?out|held_?out", re.IGNORECASE)
# These may as well be a check of quality.
DOUBTFUL_FLAGS = "valid", "is_valid"
FLAG_HEADING = re.compile(r"(is_?|in_|for_)?(.+)")
YES, NO = {"1", "1.0", "true", "yes", "y", "x"}, {"0", "0.0", "false", "no", "n"}
ADVICE = (
    "Name the column to use, as in --set data.columns.split={}, or have a split drawn with "
    "--set data.columns.split=null"
)


def read_splits(table: Table, chosen: Chosen) -> tuple[list[str], list[str]]:
    """The headings that give the split, and each row's split as it is written there."""
    headings = _headings(table, chosen)
    if not headings:
        return [], [""] * len(table.rows)
    if all(_flag(table, heading) for heading in headings):
        return headings, _from_flags(table, headings)
    return headings[:1], table.column(headings[0])


def splits_in_paths(images: Sequence[Listing]) -> list[Split]:
    """Each image's split, if all lie in split folders, some for training and some not."""
    folders = (reversed(image.path.split("/")[:-1]) for image in images)
    splits = [split for own in folders if (split := next(filter(None, map(read_split, own)), None))]
    return splits if len(splits) == len(images) and set(splits) > {"train"} else []


def has_split(table: Table) -> bool:
    try:
        return bool(_headings(table, {}))
    except InputError:
        return True


def _headings(table: Table, chosen: Chosen) -> list[str]:
    role = table.roles.get("split")
    if "split" in chosen or (role and _names(table, role)):
        return [role] if role else []
    free = [
        h
        for h in table.headings
        if h and h != table.roles.get("label") and f"{{{h}}}" != table.path
    ]
    named = [h for h in free if _is_mostly_splits(table, h)]
    if len({tuple(map(read_split, table.column(heading))) for heading in named}) > 1:
        raise InputError(f"{' and '.join(named[:2])} are both splits. {ADVICE.format(named[0])}")
    flags = [heading for heading in free if _flag(table, heading) and heading not in DOUBTFUL_FLAGS]
    if found := named[:1] or flags:
        return found
    for heading in free:
        values = sorted(set(table.column(heading)) - MISSING)
        is_loose = LOOSE_HEADING.fullmatch(heading) and any(map(OF_A_SPLIT.search, values))
        is_promised = heading == role or SPLIT_HEADING.fullmatch(heading) or _flag(table, heading)
        if values and (is_loose or is_promised):
            if _names(table, heading):
                return [heading]
            raise InputError(
                f"the column {heading!r} seems to be a split, but {', '.join(values[:5])} do not "
                f"say which rows are for testing. Write train, validation and test there. "
                f"Or: {ADVICE.format('COLUMN')}"
            )
    return []


def _is_mostly_splits(table: Table, heading: str) -> bool:
    is_split = [bool(read_split(cell)) for cell in table.column(heading)]
    return len(_names(table, heading)) > 1 and 2 * sum(is_split) > len(is_split)


def _names(table: Table, heading: str) -> set[str]:
    """The splits that a column names."""
    values = set(table.column(heading))
    return {s for v in values if (s := read_split(v) or (v.lower() == EXTERNAL and "test"))}


def _flag(table: Table, heading: str) -> str | None:
    """The split whose rows a column such as `is_test` marks."""
    match = FLAG_HEADING.fullmatch(heading)
    split = read_split(match[2]) if match else None
    values = (
        {"no" if v in MISSING else v.lower() for v in table.column(heading)} if split else set()
    )
    return split if values & YES and values & NO and values <= YES | NO else None


def _from_flags(table: Table, headings: list[str]) -> list[str]:
    splits = [str(_flag(table, heading)) for heading in headings]
    rest = "train" if "train" not in splits else "" if "test" in splits else "test"
    return [
        " and ".join(s for s, cell in zip(splits, cells, strict=True) if cell.lower() in YES)
        or rest
        for cells in zip(*map(table.column, headings), strict=True)
    ]
