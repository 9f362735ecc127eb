"""The floors that a model's figures must meet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from histoline.common.wording import counted
from histoline.datasets.columns import feature_of, find_value, shown_as
from histoline.datasets.inventory import Listing, find_class
from histoline.evaluation.slices import images_by_slice, slice_name
from histoline.settings.evaluation import GateSettings

# The default floor lies this far along the way from chance to perfect.
FLOOR_ABOVE_CHANCE = 0.3
UNKNOWN = "(not known)"


@dataclass(frozen=True)
class Floor:
    """On a slice of one class, balanced accuracy is that class's recall."""

    slice: str
    metric: str
    least: float
    setting: str  # The key that sets it, as the user spelt it.
    remedy: str = ""  # For when no test image is in the slice.


def overall_floor(settings: GateSettings, tested_classes: int) -> float:
    if settings.min_balanced_accuracy is not None:
        return settings.min_balanced_accuracy
    chance = 1 / tested_classes
    return chance + FLOOR_ABOVE_CHANCE * (1 - chance)


def slice_floors(settings: GateSettings, images: Sequence[Listing]) -> Iterator[Floor]:
    """Raises for a class, column or value that no image has: a typo must not open the gate."""
    for spelling, least in settings.min_recall.items():
        name = find_class(spelling, (image.label for image in images), "gate.min_recall")
        yield Floor(slice_name({"label": name}), "recall", least, f"gate.min_recall.{spelling}")
    for key, least in settings.slice_floors.items():
        column, _, value = key.partition(".")
        feature = feature_of(column, images)
        if value:
            name = slice_name(
                {feature: find_value(value, feature, images, f"gate.slice_floors.{key}")}
            )
            yield Floor(name, "balanced_accuracy", least, f"gate.slice_floors.{key}")
        else:
            yield from _column_floors(key, feature, least, images)


def _column_floors(
    key: str, feature: str, least: float, images: Sequence[Listing]
) -> Iterator[Floor]:
    """One for each value. Those that the test split cannot check are kept, and so fail."""
    test = [image for image in images if image.split == "test"]
    tested = images_by_slice(test, [(feature,)])
    others = images_by_slice([image for image in images if image.split != "test"], [(feature,)])
    # Patients, slides and held-out hospitals are meant to differ between training and test.
    is_held_out = feature == "group" or tested.keys().isdisjoint(others)
    setting = f"gate.slice_floors.{key}"
    by_value = f"name the values to check in place of the column, as {setting}.VALUE"
    for name in tested if is_held_out else tested | others:
        yield Floor(
            name, "balanced_accuracy", least, setting, f"Add test images of it, or {by_value}."
        )
    if lacking := [image.path for image in test if image.feature(feature) is None]:
        remedy = (
            f"{len(lacking):,} of the {counted(len(test), 'test image')} "
            f"{'has' if len(lacking) == 1 else 'have'} no {shown_as(feature)}, such as "
            f"{lacking[0]}. Give each one, or {by_value if tested else 'drop this floor'}."
        )
        yield Floor(slice_name({feature: UNKNOWN}), "balanced_accuracy", least, setting, remedy)
