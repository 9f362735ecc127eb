"""Works out what each level of a data set's folders is, or says why that cannot be known."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from histoline.common.errors import InputError
from histoline.common.wording import some
from histoline.datasets.inventory import SPLITS
from histoline.datasets.names import read_name

LABEL, PATIENT, IGNORED = "label", "patient", ""
SURE_ID = re.compile(
    r"(?<![a-z])(patient|pat|pt|case|subject|participant|donor|slide|wsi|specimen|sample|biopsy)"
    r"[-_ #.]*(id|no)?[-_ #.]*[a-z]?\d"
)
LIKELY_ID = re.compile(r"^[ps][-_ ]?\d+|(\d\D*){4}")
PERSON = re.compile(r"(?<![a-z])(patient|case|subject|participant|donor)")
# Numbered, but no patient: a class, and outside the classes also a date or a place.
A_CLASS = re.compile(r"^\d\d?[-_ .]+[a-z]{3}|class|label|grade|type|stage|gleason|isup|score")
NOT_AN_ID = re.compile(
    rf"{A_CLASS.pattern}|^(19|20)\d\d([-_]?[01]\d([-_]?[0-3]\d)?)?$"
    "|week|batch|scanner|site|cent(er|re)|hospital"
)
ODDS_AND_ENDS = re.compile(
    r"_?(misc\w*|old|new|other|extra|unknown|unsorted|example|sample|te?mp|copy|backup|thumb\w*)s?"
    "|(new|untitled) folder"
)
PART = re.compile(r"[a-z][-_ ]?\d")
# So many folders that look like ids are not classes.
MANY = 6
# The share of the folders, or of the images, that may be the odd ones out.
FEW = 0.2

type Chain = Sequence[str]


class NoClassesError(InputError):
    """The folders do not give the classes. A table beside them may."""


class FoldersAreSlidesError(NoClassesError):
    levels: Sequence[str] = ()  # How to read them, where something else gives the classes.


def guess_levels(root: str, chains: Counter[tuple[str, ...]]) -> list[str]:
    """`chains` counts the images below each sequence of folders."""
    levels: list[str] = []
    words: list[int] = []
    for depth in range(deepest := max(map(len, chains))):
        deep = [chain for chain in chains if len(chain) > depth]
        wraps = len({chain[depth] for chain in deep}) == 1 and depth + 1 < deepest
        if _are_patients(deep, depth, is_inside_a_class=bool(words) and PATIENT not in levels):
            if PATIENT in levels and _name_people(deep, depth) > _name_people(
                deep, levels.index(PATIENT)
            ):
                levels[levels.index(PATIENT)] = IGNORED  # An array's cores, or a day's scans.
            levels.append(IGNORED if PATIENT in levels else PATIENT)
        elif wraps or (words and not _could_be_classes(deep, depth, levels, chains)):
            levels.append(IGNORED)
        else:
            levels.append(LABEL)
            words.append(depth)
    if PATIENT in levels and (not words or _has_only_own_folders(chains, levels)):
        depth = levels.index(PATIENT)
        names = some(sorted({chain[depth] for chain in chains if chain[depth:]}))
        error = FoldersAreSlidesError(
            f"The folders in {root} ({names}) look like slides or patients, not classes."
        )
        error.levels = [IGNORED if level == LABEL else level for level in levels]
        raise error
    if len(words) > 1:
        heading = f"The folders in {root} can be read in more than one way. Choose one:"
        raise InputError.listing(heading, _readings(chains, levels, words))
    return levels


def further_levels(chains: Collection[Chain], named: Sequence[str]) -> list[str]:
    """The levels that the user named, and a level of patients below them if there is one."""
    for depth in range(len(named), max(map(len, chains))):
        names = {chain[depth] for chain in chains if len(chain) > depth}
        if PATIENT not in named and are_ids(names, least=len(SPLITS)):
            return [*named, *[IGNORED] * (depth - len(named)), PATIENT]
    return list(named)


def odd_ones_out(patients: Collection[str]) -> set[str]:
    return {name for name in patients if ODDS_AND_ENDS.fullmatch(name.lower())}


def are_ids(names: Collection[str], least: int) -> bool:
    sure = {name for name in names if read_name(name).group or SURE_ID.search(name.lower())}
    likely = [n for n in map(str.lower, set(names) - sure) if LIKELY_ID.search(n)]
    count = len(sure) + sum(not NOT_AN_ID.search(name) for name in likely) * (len(names) >= least)
    return count >= (1 - FEW) * len(names)


def _name_people(deep: list[tuple[str, ...]], depth: int) -> bool:
    return 2 * sum(bool(PERSON.search(chain[depth].lower())) for chain in deep) > len(deep)


def _are_patients(deep: list[tuple[str, ...]], depth: int, *, is_inside_a_class: bool) -> bool:
    names = {chain[depth] for chain in deep}
    if are_ids(names, least=1 if is_inside_a_class else MANY):
        return True
    # Numbered folders that belong to one class each: the safe reading, if they are no patients.
    parents = Counter(name for *_, name in {chain[: depth + 1] for chain in deep})
    numbered = [n for n in names if re.search(r"\d", n) and not A_CLASS.search(n.lower())]
    recurring = sum(count > 1 for count in parents.values())
    return (
        is_inside_a_class
        and len(numbered) >= max(MANY - 1, len(names) / 2)
        and recurring <= len(names) / 2
    )


def _could_be_classes(
    deep: list[tuple[str, ...]], depth: int, above: list[str], chains: Counter[tuple[str, ...]]
) -> bool:
    """Of a level below one that could be too. A few files in a folder of their own could not."""
    if sum(chains[chain] for chain in deep) <= FEW * chains.total():
        return False
    parent = max(level for level, role in enumerate(above) if role != IGNORED)
    pairs = {(chain[parent], chain[depth]) for chain in deep}
    outer, inner = map(set, zip(*pairs, strict=True))
    if above[parent] == PATIENT:  # Unless they are a patient's slides, blocks or regions.
        parts = [n for n in map(str.lower, inner) if PART.search(n) and not NOT_AN_ID.search(n)]
        return 1 < len(inner) <= len(pairs) / 2 and len(parts) < len(inner) / 2
    return len(inner) > 1 and not len(pairs) == len(outer) == len(inner)


def _has_only_own_folders(chains: Collection[Chain], levels: list[str]) -> bool:
    """Whether no folder inside the patients' recurs among them, as classes would."""
    patient, label = levels.index(PATIENT), levels.index(LABEL)
    pairs = {(chain[patient], chain[label]) for chain in chains if len(chain) > label > patient}
    return label > patient and len({name for _, name in pairs}) in (1, len(pairs))


def as_setting(levels: Sequence[str]) -> str:
    named = [name or f"level{depth}" for depth, name in enumerate(levels, start=1)]
    last = max(depth for depth, name in enumerate(levels) if name)
    return f"--set data.folders={'/'.join(named[: last + 1])}"


def _readings(chains: Collection[Chain], levels: list[str], words: list[int]) -> list[str]:
    def setting(roles: dict[int, str]) -> str:
        ids = "slide" if PATIENT in roles.values() else PATIENT
        usual = {LABEL: "level{}", PATIENT: ids, IGNORED: IGNORED}
        return as_setting([roles.get(d, usual[n].format(d + 1)) for d, n in enumerate(levels)])

    names = {d: sorted({chain[d] for chain in chains if len(chain) > d}) for d in words}
    lines = [f"{len(n):,} classes ({some(n)}): {setting({d: LABEL})}" for d, n in names.items()]
    for label, patient in words[:2], words[1::-1]:
        if len(names[patient]) >= len(SPLITS):
            lines.append(
                f"{len(names[label]):,} classes, and {some(names[patient])} are patients or "
                f"slides: {setting({label: LABEL, patient: PATIENT})}"
            )
    return lines
