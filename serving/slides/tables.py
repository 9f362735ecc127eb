"""Writes each tile's answer as it arrives: a row of a CSV file, and a GeoJSON feature."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from histoline.common.spreadsheet import Cell, write_rows
from histoline.imaging.class_map import Colour, class_colours
from histoline.imaging.slides import Box
from histoline.model.answers import Prediction

CSV_FILE, GEOJSON_FILE = "tiles.csv", "tiles.geojson"
PARTIAL = "partial-"
FIRST_COLUMNS = "x", "y", "width", "height", "predicted"
LAST_COLUMNS = "uncertainty", "flags", "tissue", "version"
GEOJSON_START = '{"type": "FeatureCollection", "features": ['


@dataclass(frozen=True)
class Tile:
    column: int
    row: int
    box: Box
    tissue: float
    prediction: Prediction


@contextlib.contextmanager
def tile_tables(folder: Path, classes: list[str]) -> Iterator[Callable[[Tile], None]]:
    """The files' names start with `PARTIAL`, so that a failure leaves earlier results alone."""
    colours = dict(zip(classes, class_colours(len(classes)), strict=True))
    csv, geojson = (folder / (PARTIAL + name) for name in (CSV_FILE, GEOJSON_FILE))
    with csv.open("w", newline="", encoding="utf-8") as table, geojson.open("w") as features:
        write_rows(table, [[*FIRST_COLUMNS, *(f"p_{name}" for name in classes), *LAST_COLUMNS]])
        features.write(GEOJSON_START)
        separators = itertools.chain(["\n"], itertools.repeat(",\n"))

        def write(tile: Tile) -> None:
            write_rows(table, [_row(tile)])
            feature = _feature(tile, colours[tile.prediction.label])
            features.write(next(separators) + json.dumps(feature, separators=(",", ":")))

        yield write
        features.write("\n]}\n")


def _row(tile: Tile) -> list[Cell]:
    answer = tile.prediction
    return [
        *(*tile.box, answer.label, *answer.probabilities.values(), answer.uncertainty),
        *(" ".join(answer.flags), round(tile.tissue, 2), answer.version),
    ]


def _feature(tile: Tile, colour: Colour) -> dict[str, Any]:
    """As QuPath writes a tile: in full-size pixels, from the top left of the scanned part."""
    answer, (left, top, width, height) = tile.prediction, tile.box
    right, bottom = left + width, top + height
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    measurements = {f"p_{name}": round(p, 4) for name, p in answer.probabilities.items()}
    if answer.uncertainty is not None:
        measurements |= {
            "uncertainty": round(answer.uncertainty, 4),
            "flagged": int(any(answer.flags)),
        }
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {
            "objectType": "tile",
            "classification": {"name": answer.label, "color": colour},
            "measurements": measurements,
        }
        | ({"name": " ".join(answer.flags)} if answer.flags else {}),
    }
