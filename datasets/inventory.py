"""The table of a run's images: what each one is, and which split it is in."""

import functools
import gzip
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from histoline.common.atomic import write_atomically
from histoline.common.bucket_stores import Stored
from histoline.common.errors import InputError
from histoline.common.wording import some
from histoline.datasets.cells import FORMER_LABEL
from histoline.datasets.names import BREAKHIS, SYNTHETIC
from histoline.datasets.names import Split as Split
from histoline.datasets.slides.counts import SlideCount
from histoline.settings.data import LabelLevel

SPLITS: tuple[Split, ...] = ("train", "validation", "test")
# Sets a manifest's further columns apart from an example's own features.
COLUMN_PREFIX = "column:"
MASK = "a mask, not tissue"  # A reason to leave an image out.
INVENTORY_FILE = "inventory.json.gz"  # In a run's folder.


@functools.lru_cache(4096)
def id_key(written: str) -> str:
    """One patient's key, though a spreadsheet has turned 007 into 7, or pandas into 7.0."""
    return written.casefold().removesuffix(".0").lstrip("0") or "0"


@functools.lru_cache(4096)
def kind_key(known_as: tuple[str, str]) -> str:
    return f"{known_as[0]}:{id_key(known_as[1])}"


class TilePlace(BaseModel, frozen=True):
    """Where on a slide a tile was cut."""

    slide: str  # As users know it.
    location: str  # Where to read the slide.
    box: tuple[int, int, int, int]  # In full-size pixels, from the top left of the scanned part.
    verdict: str | None = None  # Its own class, from a review, where its label is the slide's.
    digest: str | None = None  # Of the slide's files.
    stands_for: float = 1  # Over one where the cap left out others of its slide and class.
    window: tuple[int, int, int, int] | None = None  # What was read, where the edge cuts `box`.


class Pin(BaseModel, frozen=True):
    """The objects behind a listing, in the versions that the bucket had when it was listed."""

    objects: tuple[Stored, ...]
    cache: str | None = None  # The folder for their copies.


class Listing(BaseModel, frozen=True):
    """What an image's path, or its row in a manifest, says about it."""

    path: str  # As users know it: relative to the data, or as the manifest has it.
    location: str  # Where to read it.
    label: str
    row: int | None = None
    split: Split | None = None
    is_external: bool = False
    group: str | None = None
    grouped_by: str | None = None  # The column or folder, where the group came from one.
    # All that identifies its patient, case or slide, each with its kind. The best comes first.
    ids: tuple[tuple[str, str], ...] = ()
    subtype: str | None = None
    magnification: int | None = None
    source: str | None = None
    columns: dict[str, str] = {}
    tile: TilePlace | None = None
    pin: Pin | None = None

    @property
    def group_key(self) -> str | None:
        return self.group and id_key(self.group)

    @property
    def id_keys(self) -> list[str]:
        return list(map(kind_key, self.ids))

    @property
    def in_row(self) -> str:
        """What follows its name in a message, where a manifest lists it."""
        return f" (row {self.row})" if self.row else ""

    def feature(self, name: str) -> str | int | None:
        if name.startswith(COLUMN_PREFIX):
            return self.columns.get(name.removeprefix(COLUMN_PREFIX))
        return getattr(self, name)

    def changed(self, **fields: object) -> Self:
        is_same = all(getattr(self, name) == value for name, value in fields.items())
        return self if is_same else self.model_copy(update=fields)


class ImageRecord(Listing, frozen=True):
    """A listing, and what the pixels say."""

    width: int
    height: int
    digest: str  # Of the pixels.
    # Equal for copies and near copies. Plain tiles are identical by chance, so they have none.
    identity: str | None
    file_digest: str
    is_plain: bool  # The SavedModel reads the file as it is.
    appearance: dict[str, float]

    @property
    def digests(self) -> list[str]:
        """By which to remember it. Its slide's holds under any other tiling."""
        return [self.digest, self.tile.digest] if self.tile and self.tile.digest else [self.digest]


class LeftOut(BaseModel, frozen=True):
    path: str
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


@dataclass(frozen=True)
class Survey:
    """What the paths and tables say, before the images are decoded."""

    images: list[Listing]
    left_out: list[LeftOut] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # How the data was read, where not plain.
    levels: Sequence[str] = ()  # What each level of folders was taken for.
    label_level: LabelLevel = "image"
    # The rest is of whole slides.
    microns_per_pixel: float | None = None  # Of their tiles.
    slides: Sequence[SlideCount] = ()  # Once they are cut.
    stray_outlines: Sequence[str] = ()
    lacks_resolutions: bool = False

    def carried(self) -> dict[str, Any]:
        """The fields that an Inventory takes over."""
        names = "remarks", "label_level", "microns_per_pixel", "slides"
        return {name: getattr(self, name) for name in names}


class Inventory(BaseModel, frozen=True):
    images: list[ImageRecord]
    split_by: Literal["group", "image"]
    given_splits: list[Split]
    held: dict[str, str] = {}  # What the test images share, and no others: a value by column.
    is_other_site: bool = False  # That is a site, and not another view of the same tissue.
    left_out: list[LeftOut] = []
    remarks: list[str] = []
    straddled: list[str] = []  # The patients whom earlier runs had on two sides.
    once_straddled: dict[str, int] = {}  # Those found before, with the time, as versions have it.
    label_level: LabelLevel = "image"
    microns_per_pixel: float | None = None  # Of tiles that were cut from slides.
    slides: list[SlideCount] = []

    @property
    def classes(self) -> list[str]:
        """The model's classes, in the order of its outputs."""
        return sorted({image.label for image in self.split("train")})

    @property
    def held_out(self) -> str | None:
        return describe_values(self.held) or None

    @property
    def untested_classes(self) -> list[str]:
        return sorted(set(self.classes) - {image.label for image in self.split("test")})

    @property
    def column_names(self) -> list[str]:
        return sorted({name for image in self.images for name in image.columns})

    @property
    def copy_count(self) -> int:
        identities = [image.identity for image in self.images if image.identity]
        return len(identities) - len(set(identities))

    @property
    def is_synthetic(self) -> bool:
        return any(image.source == SYNTHETIC for image in self.images)

    @property
    def protocol(self) -> Literal["group", "external", "image", "no_groups"]:
        """Only `group` promises that the test patients were never seen in training."""
        if self.split_by == "image":
            return "image"
        if all(image.group for image in self.images):
            return "group"
        is_apart = self.is_other_site or any(image.is_external for image in self.images)
        return "external" if is_apart else "no_groups"

    @classmethod
    def read(cls, run_dir: Path) -> Self:
        try:
            return cls.model_validate_json(gzip.decompress((run_dir / INVENTORY_FILE).read_bytes()))
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise InputError(
                f"Run {run_dir.name} has lost its list of images. Run it again."
            ) from error

    def write(self, run_dir: Path) -> None:
        write_atomically(
            run_dir / INVENTORY_FILE, gzip.compress(self.model_dump_json().encode(), 3)
        )

    def split(self, name: Split) -> list[ImageRecord]:
        return [image for image in self.images if image.split == name]

    def relabelled(self, name: Split) -> list[ImageRecord]:
        """The images of a split whose label comes from a review, and is not what it was."""
        return [
            image
            for image in self.split(name)
            if image.columns.get(FORMER_LABEL, image.label).casefold() != image.label.casefold()
        ]

    def straddled_in(self, version: int) -> list[str]:
        earlier = [name for name, found in self.once_straddled.items() if version <= found]
        return self.straddled + earlier

    def notes(self) -> list[str]:
        if not self.straddled:
            return self.remarks
        return [
            *self.remarks,
            f"Earlier runs had {len(self.straddled):,} of the patients on two sides of the split "
            f"({some(self.straddled)}), so their figures may overstate the "
            "accuracy. Each is now on one side, and the served model is not scored on them.",
        ]

    def describe_left_out(self, most: int) -> list[str]:
        """The first few files, with masks counted and not named."""
        others = [str(each) for each in self.left_out if each.reason != MASK]
        masks = [each.path for each in self.left_out if each.reason == MASK]
        lines = others[:most] + [f"{len(others) - most:,} more"] * (len(others) > most)
        return lines + [f"masks ({len(masks):,}), such as {path}" for path in masks[:1]]

    def describe_protocol(self, held_out: str | None = None) -> str:
        """`held_out` stands in for the values, where they may not be named."""
        if self.held_out and self.protocol != "no_groups":
            unchecked = "; whether a patient is could not be checked" * (self.protocol != "group")
            tested = held_out or self.held_out
            shared = "patient or slide" if self.protocol == "group" else "image"
            return f"Tested on {tested} alone: no {shared} of it is in training{unchecked}."
        if self.protocol == "group":
            origin = self.split("train")[0].grouped_by
            taken = f", taken from {origin}" if origin else ""
            return f"Split by patient or slide{taken}: no group is in two splits."
        if self.protocol == "external":
            return (
                "Tested on a separate set. No image is in both sets; whether a patient is could "
                "not be checked."
            )
        caveat = "One patient may be on both sides, so these figures may overstate the accuracy."
        if self.protocol == "image":
            return f"Split by image, as in the papers. {caveat}"
        unknown = sum(image.group is None for image in self.images)
        how_many = "the" if unknown == len(self.images) else f"{unknown:,} of the"
        return f"No groups: the patient or slide of {how_many} images is not known. {caveat}"


def describe_values(by_column: Mapping[str, str]) -> str:
    return " and ".join(f"{column}={value}" for column, value in by_column.items())


def training_classes(listings: Iterable[Listing]) -> list[str]:
    """The classes that a run would learn, before any split is drawn."""
    return sorted({image.label for image in listings if image.split in (None, "train")})


def find_class(spelling: str, classes: Iterable[str], setting: str) -> str:
    names = sorted(set(classes))
    for name in names:
        if name.casefold() == spelling.strip().casefold():
            return name
    raise InputError(f"{setting}: there is no class {spelling!r}. The classes: {', '.join(names)}")


def positive_class(
    images: Iterable[Listing], configured: str | None, classes: Sequence[str] = ()
) -> str | None:
    """The class that precision, recall, F1 and specificity are about, where the task has one.

    `classes` are a finished model's, of which the images may lack some.
    """
    own = [image for image in images if not image.is_external]
    sources, labels = {i.source for i in own}, set(classes) or {i.label for i in own}
    if configured is not None:
        if len(labels) != 2:
            whose = "model" if classes else "data"
            raise InputError(
                f"data.positive_class is for two classes; the {whose} has {len(labels)}"
            )
        return find_class(configured, labels, "data.positive_class")
    if sources == {BREAKHIS} and len(labels) == 2:
        return next((label for label in labels if label.casefold() == "malignant"), None)
    return None
