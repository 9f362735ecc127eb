"""Finds the column, and the value in it, that a setting names."""

import re
from collections.abc import Iterable, Sequence

from histoline.common.errors import InputError
from histoline.datasets.inventory import COLUMN_PREFIX, Listing
from histoline.datasets.tables import column_name
from histoline.imaging.magnification import read_magnification

FEATURES = {"magnification": "magnification", "class": "label", "label": "label"}
FEATURES |= {"subtype": "subtype", "patient": "group", "group": "group"}
SHOWN_AS = {"label": "class", "group": "patient"}
# Where an image was made. `centre_x` is a coordinate.
SITE = re.compile(
    r"(\w+_)?(site|cent(re|er)|hospital|institution|lab(oratory)?|scanner)"
    r"(_?(id|no|number|code|name|model|type|vendor))?"
)


def feature_of(column: str, images: Iterable[Listing]) -> str:
    """The name that `Listing.feature` knows the column by."""
    listed, name = list(images), column_name(column)
    feature = FEATURES.get(name, COLUMN_PREFIX + name)
    if all(image.feature(feature) is None for image in listed):
        further = sorted({name for image in listed for name in image.columns})
        known = f"The manifest's further columns: {', '.join(further)}" if further else ""
        raise InputError(f"There are no slices by {column!r}: no image has one. {known}".strip())
    return feature


def site_features(images: Iterable[Listing]) -> list[str]:
    names = {name for image in images for name in image.columns}
    return [COLUMN_PREFIX + name for name in sorted(names) if SITE.fullmatch(name)]


def shown_as(feature: str) -> str:
    return SHOWN_AS.get(feature, feature.removeprefix(COLUMN_PREFIX))


def find_value(typed: str, feature: str, images: Sequence[Listing], setting: str) -> str | int:
    values = {str(v).casefold(): v for image in images if (v := image.feature(feature)) is not None}
    wanted = str(read_magnification(typed)) if feature == "magnification" else typed.casefold()
    if wanted not in values:
        known = ", ".join(map(str, list(values.values())[:20]))
        raise InputError(f"{setting}: no image has that value. The values: {known}")
    return values[wanted]
