"""The names of what `histoline slide` writes, which must not be taken for tiles or outlines."""

from collections.abc import Collection

SLIDES_FILE, RECORD_FILE = "slides.csv", "slide.json"
TILES_FILE, TILE_SHAPES_FILE, REGIONS_FILE = "tiles.csv", "tiles.geojson", "regions.geojson"
MAP_FILE, ATTENTION_FILE = "class_map.png", "attention_map.png"
TOP_FOLDER, EMBEDDINGS_FOLDER = "top", "h5_files"
FIRST_COLUMNS = "slide", "predicted"  # Of SLIDES_FILE.


def results_among(names: Collection[str]) -> set[str]:
    """Of one folder's entries. It may hold the user's files too."""
    if MAP_FILE not in names or TILES_FILE not in names:
        return set()
    return {RECORD_FILE, TILE_SHAPES_FILE, REGIONS_FILE, MAP_FILE, ATTENTION_FILE, TOP_FOLDER}
