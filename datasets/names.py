"""What names say about an image: the public data sets' schemes, splits and magnifications."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

type Split = Literal["train", "validation", "test"]

SPLIT_WORDS: dict[Split, str] = {
    "train": "train(ing)?",
    "validation": "val|valid(ate|ation)?|dev|tun(e|ing)",
    "test": "test(ing)?",
}
BREAKHIS_SUBTYPES = {
    "A": "adenosis",
    "F": "fibroadenoma",
    "PT": "phyllodes_tumor",
    "TA": "tubular_adenoma",
    "DC": "ductal_carcinoma",
    "LC": "lobular_carcinoma",
    "MC": "mucinous_carcinoma",
    "PC": "papillary_carcinoma",
}
BREAKHIS, CAMELYON16, SYNTHETIC = "BreakHis", "CAMELYON16", "synthetic"
# Scripts turn a barcode's hyphens into underscores, and R turns them into dots.
START, DASH, END = "(?<![A-Z0-9])", "[-_.]", "(?![A-Z0-9])"


@dataclass(frozen=True)
class Scheme:
    source: str
    pattern: str
    group: str | None = None  # The patient or slide, made from the pattern's parts.
    # The published resolution, which holds only for images still at their published size.
    microns_per_pixel: float | None = None
    size: tuple[int, int] | None = None
    case: Callable[[str], str] = str


SCHEMES = (
    # Letters after the case number (22549AB, 22549CD) are slides of the same patient.
    Scheme(
        BREAKHIS,
        rf"SOB_[BM]_(?P<subtype>{'|'.join(BREAKHIS_SUBTYPES)})[-_](?P<id>\d+-\d+)[A-Z]*"
        r"(?:-(?P<magnification>\d+)-\d+)?",
        "{id}",
    ),
    Scheme("Kather 2016", r"CRC-Prim-HE-(?P<id>\d+)", "CRC-Prim-HE-{id}", 0.495, (150, 150)),
    Scheme(
        "NCT-CRC",
        r"^(ADI|BACK|DEB|LYM|MUC|MUS|NORM|STR|TUM)-(TCGA-)?[A-Z]{8}\.",
        microns_per_pixel=0.5,
        size=(224, 224),
    ),
    Scheme("BACH", r"^(n|b|is|iv)\d{3}\.", microns_per_pixel=0.42, size=(2048, 1536)),
    # A participant has a digit or starts with A, which tells it from the word in TCGA-OV-test.
    Scheme(
        "TCGA",
        rf"TCGA{DASH}(?P<site>[A-Z0-9]{{2}}){DASH}(?=A|[A-Z]*\d)(?P<id>[A-Z0-9]{{4}}){END}",
        "TCGA-{site}-{id}",
        case=str.upper,
    ),
    Scheme("CPTAC", rf"(?P<site>C3[LN]){DASH}(?P<id>\d{{5}})(?!\d)", "{site}-{id}", case=str.upper),
    Scheme("CPTAC", rf"{START}(?P<id>\d\d(BR|CO|OV|LU)\d{{3}}){END}", "{id}", case=str.upper),
    # A donor has a digit, or a sample's number follows, unlike the word in GTEx-skin.
    Scheme(
        "GTEx",
        rf"GTEX{DASH}(?=[A-Z]*\d|[A-Z]+{DASH}\d{{4}})(?P<id>[A-Z0-9]{{4,5}}){END}",
        "GTEX-{id}",
        case=str.upper,
    ),
    Scheme("CAMELYON17", r"patient[-_](?P<id>\d{3})[-_]node[-_]?\d", "patient_{id}"),
    # Not tumor_001.png, which is anyone's first tile.
    Scheme(
        CAMELYON16,
        rf"{START}(?P<part>tumor|normal|test)_(?P<id>[01]\d\d)($|[-_]|\.tif.)",
        "{part}_{id}",
        case=str.lower,
    ),
    Scheme(SYNTHETIC, r"^synthetic_case(?P<id>\d+)_(?P<magnification>\d+)X_", "case{id}"),
)
_PATTERNS = [(scheme, re.compile(scheme.pattern, re.IGNORECASE)) for scheme in SCHEMES]


@dataclass(frozen=True)
class NameFacts:
    source: str | None = None
    group: str | None = None
    subtype: str | None = None
    magnification: int | None = None


def read_name(name: str) -> NameFacts:
    for scheme, pattern in _PATTERNS:
        if match := pattern.search(name):
            found = match.groupdict()
            return NameFacts(
                source=scheme.source,
                group=scheme.group and scheme.case(scheme.group.format(**found)),
                subtype=BREAKHIS_SUBTYPES[found["subtype"].upper()] if "subtype" in found else None,
                magnification=int(found["magnification"]) if found.get("magnification") else None,
            )
    return NameFacts()


@functools.lru_cache(1024)
def read_split(name: str) -> Split | None:
    """`Train`, `val`, `test_set` and their like, as a folder or in a cell."""
    for split, words in SPLIT_WORDS.items():
        if re.fullmatch(rf"({words})([-_ ]?(set|data|split|images|tiles|patches))?", name.lower()):
            return split
    return None


def published_resolution(source: str | None, width: int, height: int) -> float | None:
    for scheme in SCHEMES:
        if (scheme.source, scheme.size) == (source, (width, height)):
            return scheme.microns_per_pixel
    return None
