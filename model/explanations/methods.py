"""The ways to draw a heatmap, a record each. Light enough for the command line."""

from dataclasses import dataclass
from typing import Literal

from histoline.common.errors import InputError


@dataclass(frozen=True)
class MapMethod:
    name: str
    title: str
    # The signature's outputs: the map, its peak, and the typical peak in the same units.
    output: str = "heatmap"
    peak: str = "heatmap_strength"
    typical_peak: str = "typical_strength"
    by_superpixels: bool = False
    # Guided gradients have no scale: they only share out the map among the edges.
    is_guided: bool = False
    keeps_corners: bool = False  # As the network gives them, with any false hot spot.


_RECORDS = (
    MapMethod("gradcam", "Grad-CAM"),
    MapMethod(
        "structure", "By tissue structure", "fine_heatmap", "fine_strength", by_superpixels=True
    ),
    MapMethod("guided", "Guided Grad-CAM", is_guided=True),
    MapMethod(
        "classic",
        "Classic Grad-CAM",
        "classic_heatmap",
        "classic_strength",
        "typical_classic_strength",
        keeps_corners=True,
    ),
)
METHODS = {record.name: record for record in _RECORDS}
Method = Literal[*METHODS]  # type: ignore[valid-type]


def method_named(name: str) -> MapMethod:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}: {', '.join(METHODS)}")
    return METHODS[name]
