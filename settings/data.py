"""The settings that choose and split a run's images. Light enough to check before TensorFlow."""

import math
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from histoline.common.locations import absolute
from histoline.imaging.magnification import read_magnification
from histoline.settings.base import Settings, as_list

type Task = Literal["binary", "subtype"]
type LabelLevel = Literal["image", "group"]
type Role = Literal["path", "label", "patient", "magnification", "subtype", "split"]
type Flaw = Literal["pen", "fold", "blur"]

# What most backbones take, at the resolution of a 20X scan.
TILE_SIZE, TILE_MICRONS = "224", 0.5
TILE_SIDES = range(32, 4097)
# A bag must keep a rare lesion. At the default size, this many tiles are 627 mm² of tissue.
MOST_OF_A_CLASS, MOST_IN_A_BAG = 1_000, 50_000


def _tile_size(size: str) -> str:
    size = size.strip().lower()
    if not re.fullmatch(r"\d{1,9}(x\d{1,9})?", size) or not all(
        int(side) in TILE_SIDES for side in size.split("x")
    ):
        raise ValueError(f"give {TILE_SIDES[0]} to {TILE_SIDES[-1]} pixels, as in 256 or 288x224")
    return size


def _flaws(value: object) -> object:
    return () if value in (None, "none") else as_list(value)


def _magnification(value: object) -> object:
    return (read_magnification(value) or value) if isinstance(value, str) else value


def _pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from error
    return pattern


def _levels(levels: tuple[str, ...]) -> tuple[str, ...]:
    levels = tuple({"class": "label", "group": "patient"}.get(n, n) for n in map(str.lower, levels))
    if levels and levels.count("label") != 1:
        raise ValueError("say what each level of folders is, one of them the label: week/label")
    return levels


def _columns(columns: dict[Role, str | None]) -> dict[Role, str | None]:
    if unnamed := [role for role in ("path", "label", "patient") if not columns.get(role, role)]:
        raise ValueError(f"name the column of the {unnamed[0]}")
    return columns


def _without_nulls(entries: object) -> object:
    """`null` takes back one entry, or all."""
    if isinstance(entries, dict):
        return {key: value for key, value in entries.items() if value is not None}
    return entries or {}


class TileSettings(Settings):
    """The `data` settings for whole slides."""

    tile_size: Annotated[str, AfterValidator(_tile_size)] | None = None
    """The tiles to cut from slides, in pixels: `256` or `288x224`. By default 224."""
    microns_per_pixel: Annotated[float, Field(gt=0)] | None = None
    """The tiles' resolution. Slides are cut at 0.5 by default. Known for the public tile sets."""
    slide_microns_per_pixel: Annotated[float, Field(gt=0)] | None = None
    """The resolution of any slide that states none."""
    max_tiles: Annotated[int, Field(gt=0)] | None = None
    """The most tiles from one slide for one class. By default 1,000, or 50,000 for a diagnosis."""
    unoutlined: Annotated[str, Field(min_length=1)] | None = None
    """The class of tissue outside the outlines. By default such tissue is left out."""
    whole_slide_labels: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    """Among outlined slides, labels that hold for all of a slide's tissue, such as `normal`."""
    leave_out: Annotated[tuple[Flaw, ...], BeforeValidator(_flaws)] = ("pen", "fold", "blur")
    """The flaws for which a slide's tile is left out, or `none`. Glass always is."""

    @property
    def tile_sides(self) -> tuple[int, int]:
        sides = list(map(int, (self.tile_size or TILE_SIZE).split("x")))
        return sides[0], sides[-1]

    @property
    def tile_microns(self) -> float:
        return self.microns_per_pixel or TILE_MICRONS

    def cap(self, *, is_diagnosed: bool) -> int:
        return self.max_tiles or (MOST_IN_A_BAG if is_diagnosed else MOST_OF_A_CLASS)


class SourceSettings(TileSettings):
    """The `data` settings that decide which images a run has."""

    test: Annotated[str, AfterValidator(absolute)] | None = None
    """A separate folder or manifest to test on. The data then only trains and validates."""
    test_has_own_ids: bool = False
    """Equal patient ids in the data and in `data.test` are different people."""
    folders: Annotated[tuple[str, ...], BeforeValidator(as_list), AfterValidator(_levels)] = ()
    """What each level of folders is: `label`, `patient` or a new column, as in `week/label`."""
    group_pattern: Annotated[str, AfterValidator(_pattern)] | None = None
    """A regular expression that finds the patient in a file's name or path."""
    label_map: dict[str, str | None] = {}
    """Renames or merges classes, as `label_map.OLD=NEW`. `null` leaves a class out."""
    magnifications: Annotated[
        tuple[Annotated[int, BeforeValidator(_magnification)], ...], BeforeValidator(as_list)
    ] = ()
    """Keeps only the images at these magnifications."""
    columns: Annotated[dict[Role, str | None], AfterValidator(_columns)] = {}
    """The manifest's column for a role, as in `columns.label=grade`."""
    skip_unreadable: bool = False
    """Leaves unreadable images out, where they would stop the run."""
    label_level: LabelLevel | None = None
    """`group`: labels are slides' or patients' diagnoses, as for slides without outlines."""

    def mapped(self, label: str) -> str | None:
        targets = {old.strip().casefold(): new for old, new in self.label_map.items()}
        return targets.get(label.casefold(), label)


class DataSettings(SourceSettings):
    positive_class: str | None = None
    """The class of a binary task's precision, recall and F1. For BreakHis, `malignant`."""


class SplitSettings(Settings):
    by: Literal["group", "image"] = "group"
    """`group` keeps each patient in one split. `image` does not, as in the papers."""
    seed: Annotated[int, Field(ge=0)] = 0
    """The seed from which the split is drawn."""
    fractions: Annotated[tuple[float, ...], BeforeValidator(as_list)] = (0.6, 0.2, 0.2)
    """The shares for training, validation and test, such as `60/20/20`."""
    hold_out: Annotated[dict[str, str], BeforeValidator(_without_nulls)] = {}
    """Tests on the images with this value in a column, as in `hold_out.site=UMCU`."""

    @field_validator("fractions")
    @classmethod
    def _as_shares(cls, fractions: tuple[float, ...]) -> tuple[float, ...]:
        whole = 100 if sum(fractions) > 2 else 1
        adds_up = math.isclose(sum(fractions), whole, rel_tol=0.011)
        if len(fractions) != 3 or min(fractions) <= 0 or not adds_up:
            raise ValueError(
                "give three shares above zero (train, validation, test) that add up to 1 or 100, "
                "such as 60/20/20"
            )
        return tuple(fraction / whole for fraction in fractions)
