"""Works out whose each image is, from barcodes, folders and columns, and joins what they link."""

import functools
import itertools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from histoline.common.disjoint_sets import DisjointSets
from histoline.common.errors import InputError
from histoline.datasets.inventory import Listing, id_key, kind_key
from histoline.datasets.names import CAMELYON16, read_name

PATTERN, PATIENT, CASE, BARCODE, FOLDER = "pattern", "patient", "case", "barcode", "folder"
NAME = "name"
# The kinds of id, by how surely each names one whole patient.
KINDS = (PATTERN, PATIENT, CASE, BARCODE, "group", "slide", "sample", FOLDER, NAME)
OF_PEOPLE = KINDS[:4]
# Their headings may mean something else: a trial's arm, the stage pT, a batch.
DOUBTFUL = ("group", "sample", FOLDER)
ID = "_?(id|no|nr|num|number|code|ref|uu?id|guid|#|barcode|name|key|identifier)"
PEOPLE = "(patient|subject|participant|donor|person|individual|mrn|pid)"
HEADINGS = {
    kind: re.compile(rf"({bare}|{numbered}{ID})(_(column|anon\w*|hash(ed)?|\(.*\)))?")
    for kind, bare, numbered in [
        (PATIENT, PEOPLE, rf"(\w+_)?({PEOPLE}|medical_record)(_submitter)?"),
        (CASE, "case|accession", r"((\w+_)?(cases?|accession)(_submitter)?|submitter)"),
        ("group", "group|pat|pt", "(group|pat|pt)"),
        ("slide", "(slide|wsi)(_?(path|file(_?name)?))?", r"(\w+_)?(slide|wsi)(_submitter)?"),
        ("sample", "barcode", r"(\w+_)?(sample|specimen|block|biopsy)(_submitter)?"),
    ]
}
PERSON_IN_A_NAME = re.compile(
    r"(?<![a-z])(patient|subject|participant|donor|case)[-_ #]*(\d++)(?!-\d)"
)
NO_ID = re.compile(r"unknown|unk|none|missing|n\.?[ad]\.?|not .*|[-?.]+", re.IGNORECASE)
NAMES_IN_A_GROUP = 3


@dataclass(frozen=True)
class Ids:
    """One source of ids: a value, or none, for each image."""

    kind: str
    origin: str | None  # In the user's words.
    values: Sequence[str | None]


def kind_of(heading: str) -> str | None:
    return next((kind for kind, pattern in HEADINGS.items() if pattern.fullmatch(heading)), None)


def group_in(pattern: str, path: str) -> str | None:
    """The pattern reads the file's name, or the whole path if it has a slash."""
    match = re.search(pattern, path if "/" in pattern else posixpath.basename(path))
    return match and match.groupdict().get("group", match[min(1, match.re.groups)])


def identify(
    images: list[Listing], kind: str, pattern: str | None
) -> tuple[list[Listing], list[str]]:
    """One folder's or manifest's images with their `ids`, and what was set aside, in words.

    `kind` is that of the groups which the images come with.
    """
    ids: list[list[tuple[str, str]]] = [[] for _ in images]
    origins: list[str | None] = []
    patients, remarks, used = DisjointSets[str](), [], set()
    for source in sorted(_sources(images, kind, pattern), key=lambda s: KINDS.index(s.kind)):
        # Patient 7 in one column need not be patient 7 in another.
        name = source.kind if source.kind not in used or not source.origin else source.origin
        held = [(own, value) for own, value in zip(ids, source.values, strict=True) if value]
        pairs = {(own[0], value) for own, value in held if own}
        links = {(patients[kind_key(first)], id_key(value)) for first, value in pairs}
        if _is_category(source.kind, links, len(patients.sizes())):
            remarks += _set_aside(source)
            continue
        for own, value in held:
            own += [(name, value)] * ((name, value) not in own)
        for first, value in {(own[0], value) for own, value in held}:
            patients.merge(kind_key(first), kind_key((name, value)))
        used.add(source.kind)
        origins.append(source.origin)
    origin = " and ".join(filter(None, dict.fromkeys(origins))) or None
    found = zip(images, ids, strict=True)
    return [image.changed(ids=tuple(own), grouped_by=origin) for image, own in found], remarks


def require_pattern(images: list[Listing]) -> None:
    if unmatched := [image.path for image in images if PATTERN not in dict(image.ids)]:
        raise InputError.listing("data.group_pattern finds no patient in these:", unmatched)


def join_patients(images: list[Listing]) -> list[Listing]:
    """Gives one `group` to all the images that any id links, however indirectly."""
    linked, distinct = DisjointSets[str](), {image.ids for image in images if image.ids}
    for ids in distinct:
        for key in map(kind_key, ids):
            linked.merge(kind_key(ids[0]), key)
    best = defaultdict(set)
    for ids in distinct:
        best[linked[kind_key(ids[0])]].add(ids[0])
    groups: dict[tuple[str, str], str] = {}
    for own in best.values():
        names = _names(own)
        groups |= {first: _group(first[1], names) for first in own}
    return [image.changed(group=groups[image.ids[0]] if image.ids else None) for image in images]


def without_patient(images: list[Listing]) -> list[Listing]:
    """Those that lack what the others have: an id of a person, or else any id."""
    kinds = {kind for image in images for kind, _ in image.ids} - {BARCODE, PATTERN, NAME}
    wanted = set(OF_PEOPLE) if kinds & set(OF_PEOPLE) else None
    if not kinds or all(i.ids and (not wanted or i.ids[0][0] in wanted) for i in images):
        return []
    joined = join_patients(images)
    known = {i.group for i in joined for kind, _ in i.ids if not wanted or kind in wanted}
    return [image for image in joined if image.group not in known]


def _sources(images: list[Listing], kind: str, pattern: str | None) -> Iterator[Ids]:
    origin = next((image.grouped_by for image in images if image.group), None)
    given = [Ids(kind, origin, [image.group for image in images])]
    if pattern:
        given.append(Ids(PATTERN, None, [group_in(pattern, image.path) for image in images]))
    barcoded, others = [given[0].values], []
    for name in sorted({name for image in images for name in image.columns}):
        values = [image.columns.get(name) for image in images]
        if own := kind_of(name):
            blanks = set(filter(NO_ID.fullmatch, filter(None, set(values))))
            barcoded.append(values := [None if value in blanks else value for value in values])
        elif len(set(values)) > 1:  # One slide for all is a reference, as for the stain.
            others.append(values)
        # A sample with a single image each is only the image's own number.
        if own and not (own == "sample" and _are_distinct(values)):
            given.append(Ids(own, f"the column {name.removesuffix('_column')!r}", values))
    paths = _own_parts(images)
    others.append([next(filter(_barcode, reversed(path)), None) for path in paths])
    # Tiles are called tumor_001 too, so that counts only where nothing else names a patient.
    is_unnamed = not any(any(source.values) for source in given)
    found = [Ids(BARCODE, None, _barcodes(each, True)) for each in barcoded]
    found += [Ids(BARCODE, None, _barcodes(each, is_unnamed)) for each in others]
    people = [_person_in("/".join(path)) for path in paths]
    found += [] if _are_distinct(people) else [Ids(NAME, None, people)]
    return (source for source in given + found if any(source.values))


def _own_parts(images: list[Listing]) -> list[list[str]]:
    """Each path's names, without the folders around all images, which tell nothing."""
    paths = [image.path.split("/") for image in images]
    shared = len(posixpath.commonprefix([path[:-1] for path in paths]))
    return [path[shared:] for path in paths]


def _person_in(path: str) -> str | None:
    match = PERSON_IN_A_NAME.search(path.lower())
    return match and f"{match[1]}_{int(match[2])}"


def _barcodes(texts: Sequence[str | None], with_camelyon16: bool) -> list[str | None]:
    facts = {text: read_name(text) for text in set(texts) if text}
    of_slides = [facts[t].group for t in texts if t and facts[t].source == CAMELYON16]
    if not with_camelyon16 or _are_distinct(of_slides):
        facts = {text: each for text, each in facts.items() if each.source != CAMELYON16}
    return [facts[text].group if text in facts else None for text in texts]


@functools.lru_cache(4096)
def _barcode(text: str) -> str | None:
    return read_name(text).group


def _are_distinct(values: Iterable[str | None]) -> bool:
    return max(Counter(filter(None, values)).values(), default=0) < 2


def _is_category(kind: str, links: set[tuple[str, str]], patient_count: int) -> bool:
    """Whether values that patients share are no ids, as where each has slides 1 and 2."""
    if kind in (PATTERN, PATIENT, BARCODE) or not links:
        return False
    if kind in DOUBTFUL and len(links) >= 3 * len({value for _, value in links}):
        return True
    joined = DisjointSets[str]()
    first_with: dict[str, str] = {}
    for patient, value in links:
        joined.merge(patient, first_with.setdefault(value, patient))
    return max(joined.sizes()) >= max(3, patient_count / 2)


def _set_aside(source: Ids) -> list[str]:
    if source.kind in (FOLDER, NAME):
        return []
    return [f"Many patients share the values of {source.origin}, so they are not taken for ids."]


def _names(ids: set[tuple[str, str]]) -> dict[str, str]:
    """By key, the ids of the best kind that a group has."""

    def rank(kind: str) -> int:
        return KINDS.index(kind) if kind in KINDS else len(KINDS)

    best = min((rank(kind) for kind, _ in ids), default=0)
    names = sorted(_shown(value) for kind, value in ids if rank(kind) == best)
    return {id_key(name): name for name in names}


def _shown(value: str) -> str:
    """A slide's barcode stands for its patient. Words in front may set it apart on purpose."""
    return value if " " in value else _barcode(value) or value


def _group(value: str, names: dict[str, str]) -> str:
    own = _shown(value)
    if names.keys() == {id_key(own)}:
        return own  # Patient 007 stays 007.
    shown = list(itertools.islice(names.values(), NAMES_IN_A_GROUP))
    return " + ".join(shown + [f"{len(names) - len(shown):,} more"] * (len(names) > len(shown)))
