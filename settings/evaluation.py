"""The settings for how a model calls a class, how it is scored, and whether it is blessed."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from histoline.common.locations import absolute
from histoline.settings.base import Settings, Share, as_list


class EvaluationSettings(Settings):
    slices: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    """Further columns of the data, or `patient`, by which the figures are broken down."""
    chosen_on: Annotated[str, AfterValidator(absolute)] | None = None
    """The record of the sweep that chose these settings. The sweep sets it."""


class DecisionSettings(Settings):
    sensitivity: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Sets the threshold of `data.positive_class` so that this share of it is found."""
    specificity: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Or so that this share of the other class is cleared."""

    @property
    def goal(self) -> tuple[Literal["sensitivity", "specificity"], float] | None:
        if self.sensitivity:
            return "sensitivity", self.sensitivity
        return ("specificity", self.specificity) if self.specificity else None

    @model_validator(mode="after")
    def _has_one_goal(self) -> Self:
        if self.sensitivity and self.specificity:
            raise ValueError(
                "one threshold cannot fix both decision.sensitivity and decision.specificity. "
                "Set one to null, and give its class a floor with gate.min_recall"
            )
        return self


class GateSettings(Settings):
    min_balanced_accuracy: Share | None = None
    """The least balanced accuracy that passes. If unset, chance plus 30% of the way to 1."""
    min_recall: dict[str, Share] = {}
    """The least recall that passes for a class, as in `min_recall.CLASS=0.8`."""
    slice_floors: dict[str, Share] = {}
    """The least balanced accuracy for each value of a `COLUMN`, or for one `COLUMN.VALUE`."""
    accept_new_classes: bool = False
    """Replaces, uncompared, a served model with other classes or scale, or with no diagnoses."""
    accept_withdrawn: bool = False
    """Pushes a model even though it was rolled back."""
    max_drop: Share = 0.02
    """A drop in balanced accuracy up to this is never a regression."""
    min_slice_size: Annotated[int, Field(ge=2)] = 30
    """On a slice with fewer images, only a collapse is a regression."""

    @field_validator("slice_floors", mode="before")
    @classmethod
    def _flattened(cls, floors: object) -> object:
        """In a file, `scanner: {A: 0.8}` is the natural way to write `scanner.A`."""
        if not isinstance(floors, dict):
            return floors
        flat: dict[str, object] = {}
        for column, floor in floors.items():
            is_nested = isinstance(floor, dict)
            flat |= {f"{column}.{v}": f for v, f in floor.items()} if is_nested else {column: floor}
        return flat
