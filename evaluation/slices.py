"""The slices that a model is scored on, and their names."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from histoline.common.errors import InputError
from histoline.datasets.inventory import COLUMN_PREFIX, Listing
from histoline.datasets.tables import column_name

OVERALL = "overall"
BUILT_IN = ((), ("magnification",), ("label",), ("magnification", "label"), ("subtype",))
FEATURES = {"magnification": "magnification", "class": "label", "label": "label"}
FEATURES |= {"subtype": "subtype", "patient": "group", "group": "group"}
SHOWN_AS = {"label": "class", "group": "patient"}

type Slicing = tuple[str, ...]


def feature_of(column: str, images: Iterable[Listing]) -> str:
    """The example's feature behind a column that the user wants slices of."""
    listed, name = list(images), column_name(column)
    feature = FEATURES.get(name, COLUMN_PREFIX + name)
    if all(image.feature(feature) is None for image in listed):
        further = sorted({name for image in listed for name in image.columns})
        known = f"The manifest's further columns: {', '.join(further)}" if further else ""
        raise InputError(f"There are no slices by {column!r}: no image has one. {known}".strip())
    return feature


def slicings_for(columns: Iterable[str], images: Sequence[Listing]) -> list[Slicing]:
    return list(dict.fromkeys([*BUILT_IN, *((feature_of(name, images),) for name in columns)]))


def shown_as(feature: str) -> str:
    return SHOWN_AS.get(feature, feature.removeprefix(COLUMN_PREFIX))


def slice_name(values: Mapping[str, object]) -> str:
    """Such as `magnification=40,class=benign`."""
    in_order = sorted(values, key=lambda feature: feature == "label")
    return ",".join(f"{shown_as(feature)}={values[feature]}" for feature in in_order) or OVERALL


def images_by_slice[Image: Listing](
    images: Sequence[Image], slicings: Iterable[Slicing] = BUILT_IN
) -> dict[str, list[Image]]:
    slices = {}
    for features in slicings:
        members = defaultdict(list)
        for image in images:
            values = tuple(image.feature(name) for name in features)
            if None not in values:
                members[values].append(image)
        for values in sorted(members):
            slices[slice_name(dict(zip(features, values, strict=True)))] = members[values]
    return slices
