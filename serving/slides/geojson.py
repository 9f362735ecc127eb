"""Writes tiles and regions as QuPath does: in full-size pixels, from the scanned part's corner."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import shapely

from histoline.imaging.class_map import class_colours
from histoline.serving.slides.regions import Outline
from histoline.serving.slides.results import TileRow

START = '{"type": "FeatureCollection", "features": ['
# Only a region that this module wrote has it.
DIAMETER = "diameter_mm"

type Feature = tuple[str, str, dict[str, Any]]  # Its class, its geometry as JSON, and properties.


@contextlib.contextmanager
def feature_file(file: Path, classes: list[str]) -> Iterator[Callable[[Feature], None]]:
    """A feature on each line."""
    colours = dict(zip(classes, class_colours(classes), strict=True))
    separators = itertools.chain(["\n"], itertools.repeat(",\n"))
    with file.open("w", encoding="ascii") as stream:

        def write(feature: Feature) -> None:
            label, geometry, properties = feature
            properties["classification"] = {"name": label, "color": colours[label]}
            text = json.dumps(properties, separators=(",", ":"))
            stream.write(next(separators))
            stream.write(f'{{"type":"Feature","properties":{text},"geometry":{geometry}}}')

        stream.write(START)
        yield write
        stream.write("\n]}\n")


def tile_feature(tile: TileRow) -> Feature:
    left, top, width, height = tile.box
    right, bottom = left + width, top + height
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    geometry = json.dumps({"type": "Polygon", "coordinates": [ring]}, separators=(",", ":"))
    measurements = {f"p_{name}": round(p, 4) for name, p in tile.probabilities.items()}
    if tile.uncertainty is not None:
        measurements |= {"uncertainty": round(tile.uncertainty, 4), "flagged": int(any(tile.flags))}
    if tile.attention is not None:
        measurements["attention"] = _brief(tile.attention)
    name = " ".join(dict.fromkeys(filter(None, [*tile.flags, tile.left_out])))
    properties = {"objectType": "tile", "measurements": measurements}
    return tile.label, geometry, properties | ({"name": name} if name else {})


def region_feature(outline: Outline) -> Feature:
    region = outline.region
    measurements = {
        "area_mm2": _brief(region.area_mm2),
        DIAMETER: _brief(region.diameter_mm),
        "tiles": region.tiles,
        "confidence": round(region.confidence, 4),
    }
    if region.attention is not None:
        measurements["attention"] = _brief(region.attention)
    properties = {"objectType": "annotation", "measurements": measurements}
    return region.label, shapely.to_geojson(outline.shape), properties


def _brief(number: float) -> float:
    return float(f"{number:.6g}")
