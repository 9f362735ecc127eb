"""Writes leaderboards as CSV, and as a self-contained page."""

from collections.abc import Iterator
from pathlib import Path

from histoline.components.report.templating import render
from histoline.pipeline.outputs import Kind, header_of, start_of
from histoline.pipeline.sweeps.board import TEST_FIGURES, Board, Figure
from histoline.serving.spreadsheet import Cell, csv_bytes

OF_ROWS = ["board", "rank", "model", "validation", "test", "behind", "noise", "standing"]
OF_ROWS += ["training_seconds", "gmac_per_image"]


def _is_table(file: Path) -> bool:
    header = header_of(file)
    return header[: len(OF_ROWS)] == OF_ROWS and all(": " in n for n in header[len(OF_ROWS) :])


TABLE = Kind("an earlier leaderboard table", _is_table)
PAGE = Kind(
    "an earlier leaderboard page",
    lambda file: "<title>Histoline leaderboard</title>" in start_of(file).splitlines()[:10],
)


def points(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.1f}"


def as_table(boards: list[Board]) -> bytes:
    """A line for each recipe. `validation` and `test` are weighted averages."""
    lines = [dict(line) for board in boards for line in _lines(board)]
    header = list(dict.fromkeys([*OF_ROWS, *(name for line in lines for name in line)]))
    return csv_bytes([header, *([line.get(name) for name in header] for line in lines)])


def as_page(boards: list[Board]) -> bytes:
    template = Path(__file__).parent / "templates" / "leaderboard.html.j2"
    return render(template, boards=boards, figures=TEST_FIGURES, points=points).encode()


def _lines(board: Board) -> Iterator[list[tuple[str, Cell]]]:
    for row in board.rows:
        values: list[Cell] = [board.name, row.rank and float(row.rank), row.name, row.validation]
        values += [row.test, row.behind, row.noise, row.standing, row.seconds, row.billions]
        line = list(zip(OF_ROWS, values, strict=True))
        for column, cell in row.cells.items():
            line += [(f"{column}: seeds", float(len(cell.results)))]
            line += _with_spread(f"{column}: validation", cell.validation)
            for name in TEST_FIGURES:
                line += _with_spread(f"{column}: test {name}", cell.test(name))
        yield line


def _with_spread(name: str, figure: Figure | None) -> list[tuple[str, Cell]]:
    return [(name, figure.mean), (f"{name} sd", figure.spread)] if figure else []
