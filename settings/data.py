"""The settings that the components take. Light enough to check before TensorFlow loads."""

import math
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from histoline.common.locations import absolute
from histoline.imaging.magnification import read_magnification
from histoline.settings.base import Settings, as_list

type Task = Literal["binary", "subtype"]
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


class SourceSettings(Settings):
    """The `data` settings that decide which images a run has."""

    test: Annotated[str, AfterValidator(absolute)] | None = None
    test_has_own_ids: bool = False
    folders: Annotated[tuple[str, ...], BeforeValidator(as_list), AfterValidator(_levels)] = ()
    group_pattern: Annotated[str, AfterValidator(_pattern)] | None = None
    label_map: dict[str, str | None] = {}
    magnifications: Annotated[
        tuple[Annotated[int, BeforeValidator(_magnification)], ...], BeforeValidator(as_list)
    ] = ()
    columns: Annotated[dict[Role, str | None], AfterValidator(_columns)] = {}
    skip_unreadable: bool = False


class DataSettings(SourceSettings):
    positive_class: str | None = None
    microns_per_pixel: Annotated[float, Field(gt=0)] | None = None


class SplitSettings(Settings):
    by: Literal["group", "image"] = "group"
    seed: Annotated[int, Field(ge=0)] = 0
    fractions: Annotated[tuple[float, ...], BeforeValidator(as_list)] = (0.6, 0.2, 0.2)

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
