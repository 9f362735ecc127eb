"""How each file that `histoline slide` writes is told from a user's file of the same name."""

import re
from pathlib import Path

from histoline.cli.files.origins import open_png, origin_of
from histoline.pipeline.outputs import Kind, header_of, start_of
from histoline.serving.slides import geojson, results, summary
from histoline.serving.slides.embeddings import is_embedding_file
from histoline.serving.slides.record import RECORD_FILE
from histoline.serving.slides.tables import PARTIAL_FILE, is_tile_header


def _features(name: str, sign: str) -> Kind:
    def recognises(file: Path) -> bool:
        first, *features = start_of(file).splitlines()[:2] or [""]
        return first == geojson.START and all(sign in each or each == "]}" for each in features)

    return Kind(name, recognises)


def _is_class_map(file: Path) -> bool:
    """One without a mark is known by the table beside it."""
    is_beside_table = file.with_name(results.TILES_FILE).is_file()
    return bool(origin_of(file) or (is_beside_table and open_png(file)))


def _is_record(file: Path) -> bool:
    return bool(re.match(r'{\s*"format_version": 1,\s*"source": {', start_of(file)))


TILES = Kind("an earlier table of tiles", lambda file: is_tile_header(header_of(file)))
BY_NAME = {
    results.TILES_FILE: TILES,
    PARTIAL_FILE: TILES,
    results.TILE_SHAPES_FILE: _features("an earlier map of tiles", '"objectType":"tile"'),
    results.REGIONS_FILE: _features("an earlier map of regions", f'"{geojson.DIAMETER}":'),
    results.MAP_FILE: Kind("an earlier class map", _is_class_map),
    results.ATTENTION_FILE: Kind("an earlier attention map", lambda file: bool(origin_of(file))),
    RECORD_FILE: Kind("an earlier record of a slide", _is_record),
}
HEATMAP = Kind("an earlier heatmap", lambda file: open_png(file) is not None)
EMBEDDINGS = Kind("from an earlier --embeddings", is_embedding_file)
SLIDES = Kind("an earlier table of slides", lambda file: summary.is_header(header_of(file)))
