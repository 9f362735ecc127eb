"""The settings that decide how a model is scored, and whether it is blessed."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from histoline.common.locations import absolute
from histoline.settings.base import Settings, Share, as_list


class EvaluationSettings(Settings):
    slices: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    chosen_on: Annotated[str, AfterValidator(absolute)] | None = None  # A sweep's record.


class GateSettings(Settings):
    min_balanced_accuracy: Share | None = None
    min_recall: dict[str, Share] = {}
    # By `column`, for each of its values, or by `column.value`.
    slice_floors: dict[str, Share] = {}
    accept_new_classes: bool = False
    accept_withdrawn: bool = False
    max_drop: Share = 0.02
    min_slice_size: Annotated[int, Field(ge=2)] = 30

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
