"""Reads the GeoJSON that QuPath exports, from version 0.2 on."""

import json
from collections.abc import Iterator
from typing import Any

import shapely

from histoline.common.errors import InputError, about
from histoline.datasets.outlines.regions import Region, label_from
from histoline.datasets.outlines.shapes import NOTHING, OPEN_LINE, Shape, as_points, polygon

# Version 0.2 has the kind of object as its id, as in `PathCellObject`.
DETECTIONS = {"detection", "cell", "tile"}
CONTAINERS = {"root", "tmacore"}
# QuPath counts no class that ends in a star. This one marks where to look, and not what to avoid.
AREA_OF_INTEREST = "Region*"
NOT_GEOJSON = "it is JSON, but not GeoJSON. In QuPath, use File > Export objects as GeoJSON"


def read_qupath(data: bytes) -> list[Region]:
    try:
        return _regions(json.loads(data))
    except UnicodeDecodeError as error:
        raise InputError("it is not UTF-8. Export it again") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"its JSON is damaged or cut short ({error}). Export it again") from error


def _regions(content: Any) -> list[Region]:
    annotations, detections = list[Region](), list[Region]()
    for number, feature in enumerate(_features(content), start=1):
        properties, name = feature.get("properties") or {}, f"object {number}"
        kind, label = _kind(feature, properties), _label(properties)
        if kind not in CONTAINERS and label != AREA_OF_INTEREST:
            with about(name):
                shape = _shape(feature.get("geometry"))
            region = Region(name, None if label.endswith("*") else label, shape)
            (detections if kind in DETECTIONS else annotations).append(region)
    return annotations if any(each.shape.area for each in annotations) else annotations + detections


def _features(content: Any) -> Iterator[dict[str, Any]]:
    match content:
        case [*features] | {"features": [*features]}:
            for feature in features:
                yield from _features(feature)
        case {"geometry": _} if isinstance(properties := content.get("properties") or {}, dict):
            yield content
            yield from _features(properties.get("childObjects") or [])
        case {"coordinates": _} | {"geometries": _}:
            yield {"geometry": content}
        case _:
            raise InputError(NOT_GEOJSON)


def _kind(feature: dict[str, Any], properties: dict[str, Any]) -> str:
    kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    return str(kind).lower().removeprefix("path").removesuffix("object").replace("_", "")


def _label(properties: dict[str, Any]) -> str:
    match classification := properties.get("classification"):
        case {"name": name}:
            classification = name
        case {"names": [*names]}:
            classification = ": ".join(map(str, names))
    match properties.get("color"):
        case [int(red), int(green), int(blue)]:
            colour = f"{red:02x}{green:02x}{blue:02x}"
        case _:
            colour = ""
    return label_from(classification, properties.get("name"), colour=colour)


def _shape(geometry: Any) -> Shape:
    match geometry:
        case {"type": "Polygon", "coordinates": [_, *_] as rings}:
            return polygon(*map(as_points, rings))
        case {"type": "MultiPolygon", "coordinates": [*parts]}:
            return shapely.union_all([_shape({"type": "Polygon", "coordinates": p}) for p in parts])
        case {"type": "GeometryCollection", "geometries": [*parts]}:
            return shapely.union_all([_shape(part) for part in parts])
        case {"type": "LineString" | "MultiLineString"}:
            return OPEN_LINE
        case {"type": "Point" | "MultiPoint"}:
            return NOTHING
        case None | {"coordinates": []}:
            return NOTHING
    raise InputError("its geometry is not one of GeoJSON's")
