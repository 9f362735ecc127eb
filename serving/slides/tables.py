"""Writes each tile's answer as it arrives, and the finished tables once the slide is called."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from histoline.common.spreadsheet import Cell, write_rows
from histoline.serving.slides.findings import Findings
from histoline.serving.slides.geojson import feature_file, tile_feature
from histoline.serving.slides.results import TILE_SHAPES_FILE, TILES_FILE, TileRow, read_tiles

PARTIAL_FILE = f"partial-{TILES_FILE}"
FIRST_COLUMNS = "x", "y", "width", "height", "predicted"
LAST_COLUMNS = "uncertainty", "flags", "tissue", "version"
# The first release had neither. Only a model that learned from diagnoses gives the second.
ADDED_COLUMNS = "left_out", "attention"


@contextlib.contextmanager
def tile_table(
    file: Path, classes: list[str], *, has_attention: bool = False
) -> Iterator[Callable[[TileRow], None]]:
    header = [*FIRST_COLUMNS, *(f"p_{name}" for name in classes), *LAST_COLUMNS]
    header += ADDED_COLUMNS[: 1 + has_attention]
    with file.open("w", newline="", encoding="utf-8") as table:
        write_rows(table, [header])
        yield lambda tile: write_rows(table, [_cells(tile)[: len(header)]])


def finish_tables(partial: Path, folder: Path, findings: Findings, *, has_attention: bool) -> None:
    """A second pass, since a tile's share is known only after the last tile."""
    classes, (across, down) = findings.classes, findings.grid.step
    with (
        tile_table(folder / TILES_FILE, classes, has_attention=has_attention) as write_row,
        feature_file(folder / TILE_SHAPES_FILE, classes) as write_feature,
    ):
        for tile in read_tiles(partial):
            place = tile.box[1] // down, tile.box[0] // across
            share = float(findings.shares[place]) if has_attention else None
            whole = replace(tile, label=classes[findings.found[place]], attention=share)
            write_row(whole)
            write_feature(tile_feature(whole))


def is_tile_header(header: Sequence[str]) -> bool:
    fixed = tuple(name for name in header if not name.startswith("p_"))
    endings = (ADDED_COLUMNS[:count] for count in range(len(ADDED_COLUMNS) + 1))
    return any(fixed == (*FIRST_COLUMNS, *LAST_COLUMNS, *ending) for ending in endings)


def _cells(tile: TileRow) -> list[Cell]:
    return [
        *(*tile.box, tile.label, *tile.probabilities.values(), tile.uncertainty),
        *(" ".join(tile.flags), round(tile.tissue, 2), tile.version, tile.left_out, tile.attention),
    ]
