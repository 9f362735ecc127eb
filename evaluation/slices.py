"""The slices that a model is scored on, and their names."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from histoline.datasets.columns import feature_of, shown_as, site_features
from histoline.datasets.inventory import Listing

OVERALL = "overall"
BUILT_IN = ((), ("magnification",), ("label",), ("magnification", "label"), ("subtype",))

type Slicing = tuple[str, ...]


def slicings_for(columns: Iterable[str], images: Sequence[Listing]) -> list[Slicing]:
    """Sites and scanners are sliced unasked: that is where a model fails unnoticed."""
    features = [*(feature_of(name, images) for name in columns), *site_features(images)]
    return list(dict.fromkeys([*BUILT_IN, *zip(features, strict=True)]))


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
