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
# Where an image was made. `x_centre` is a coordinate, and `tumour_site` an organ.
SITE = re.compile(
    r"((source|origin|medical|clinical|study|contributing|tissue_source|slide)_)?"
    r"(site|cent(re|er)|hospital|institution|lab(oratory)?|scanner)"
    r"(_?(id|no|number|code|name|model|type|vendor))?"
)
FEW_VALUES, PATIENTS_TO_A_SITE = 3, 3


def feature_of(column: str, images: Iterable[Listing]) -> str:
    """The name that `Listing.feature` knows the column by."""
    listed, name = list(images), column_name(column)
    feature = FEATURES.get(name, COLUMN_PREFIX + name)
    if all(image.feature(feature) is None for image in listed):
        further = sorted({name for image in listed for name in image.columns})
        known = f"The manifest's further columns: {', '.join(further)}" if further else ""
        raise InputError(f"There are no slices by {column!r}: no image has one. {known}".strip())
    return feature


def site_features(images: Sequence[Listing]) -> list[str]:
    """Many patients share a site. A `hospital_number` that they do not share is their id."""
    names = sorted({name for image in images for name in image.columns})
    features = [COLUMN_PREFIX + name for name in names if SITE.fullmatch(name)]
    most = max(FEW_VALUES, len({i.group_key or i.path for i in images}) / PATIENTS_TO_A_SITE)
    return [each for each in features if len({i.feature(each) for i in images}) <= most]


def shown_as(feature: str) -> str:
    return SHOWN_AS.get(feature, feature.removeprefix(COLUMN_PREFIX))


def find_value(typed: str, feature: str, images: Sequence[Listing], setting: str) -> str | int:
    values = {str(v).casefold(): v for image in images if (v := image.feature(feature)) is not None}
    wanted = str(read_magnification(typed)) if feature == "magnification" else typed.casefold()
    if wanted not in values:
        known = ", ".join(map(str, list(values.values())[:20]))
        raise InputError(f"{setting}: no image has that value. The values: {known}")
    return values[wanted]
