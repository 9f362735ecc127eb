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


class SourceSettings(Settings):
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


class DataSettings(SourceSettings):
    positive_class: str | None = None
    """The class of a binary task's precision, recall and F1. For BreakHis, `malignant`."""
    microns_per_pixel: Annotated[float, Field(gt=0)] | None = None
    """The images' resolution, for whole slides. Known for Kather 2016, NCT-CRC and BACH."""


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
