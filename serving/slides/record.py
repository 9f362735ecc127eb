"""What is known of a classified slide. It is written last, so a folder that has it is finished."""

import json
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from histoline.common.errors import InputError
from histoline.imaging.quality import FAULTS, Fault
from histoline.imaging.slide_results import RECORD_FILE as RECORD_FILE
from histoline.model.shift import Shift

FORMAT_VERSION = 1

# Left, top, width and height, in full-size pixels from the top left of the scanned part.
type Box = tuple[int, int, int, int]


class NewerResults(InputError):
    pass


class Source(BaseModel, frozen=True):
    """A slide, and what its manifest says of it."""

    name: str  # As the user gave it.
    file: str  # Absolute.
    manifest: str | None = None
    patient: str | None = None
    label: str | None = None
    annotations: str | None = None  # Absolute.
    columns: dict[str, str] = {}  # The rest of its row, by heading as written.


class Options(BaseModel, frozen=True):
    """Results are reused only where these are the same."""

    tile_size: tuple[int, int]  # As the model gets a tile: width and height.
    slide_mpp: tuple[float, float]  # Across and down.
    model_mpp: float
    min_tissue: float
    top: int
    fast: bool
    leave_out: tuple[Fault, ...] = FAULTS


class Grid(BaseModel, frozen=True):
    """In full-size pixels."""

    width: int  # Of the scanned part.
    height: int
    step: tuple[int, int]  # A tile's width and height on the slide.


class Region(BaseModel, frozen=True):
    """Tiles of one class that touch, if only at a corner."""

    label: str
    box: Box
    peak: Box  # Its tile that weighs most.
    tiles: int
    area_mm2: float
    diameter_mm: float  # The longest line between two of its points.
    confidence: float  # Its tiles' mean probability of the class.
    attention: float | None = None  # Its tiles' shares, added up.


class DecidingTile(BaseModel, frozen=True):
    box: Box
    label: str
    share: float  # In the slide's call.


class Quality(BaseModel, frozen=True):
    tiles: int  # All that were classified.
    left_out: dict[str, int]  # Of the call, the areas and the regions, by cause.
    flagged: int
    flags: dict[str, int]
    deferred: int  # With `fast`, those that went to the whole ensemble.


class SlideRecord(BaseModel, frozen=True, protected_namespaces=()):
    format_version: int = FORMAT_VERSION
    source: Source
    relative_file: str  # From this record's folder, for when the two are moved together.
    fingerprint: str  # Of the slide's content.
    stamp: str = ""  # Of its files' sizes and times. While that holds, so does the digest.
    digest: str = ""  # Of all their bytes.
    model_id: str
    version: int | None
    classes: list[str]
    positive_class: str | None
    has_attention: bool  # The model learned from diagnoses.
    options: Options
    grid: Grid
    predicted: str | None  # None where the model gives slides no class.
    probabilities: dict[str, float]
    rule: str  # How the tiles made the call.
    areas: dict[str, float]  # In mm², for every class.
    largest: dict[str, Region]  # For each class that was found.
    regions: list[Region]  # The most suspicious, in order. regions.geojson has them all.
    deciding: list[DecidingTile]  # Those that count most in the call, in order.
    quality: Quality
    shift: Shift
    files: dict[str, int] = {}  # The size of each result, by its path from this folder.

    def as_bytes(self) -> bytes:
        """Not by pydantic, which refuses a file's name that is not UTF-8."""
        return json.dumps(self.model_dump(), indent=1).encode() + b"\n"

    @classmethod
    def read(cls, folder: Path) -> Self:
        file = folder / RECORD_FILE
        try:
            fields = json.loads(file.read_bytes())
            if fields["format_version"] <= FORMAT_VERSION:
                return cls.model_validate(fields)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{file} is damaged, or is not from `histoline slide`") from error
        raise NewerResults(f"{file} is from a newer Histoline. Upgrade.")
