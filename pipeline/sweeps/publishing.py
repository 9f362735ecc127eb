"""Writes leaderboards as CSV, and as a self-contained page."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from histoline.common.spreadsheet import Cell, csv_bytes
from histoline.evaluation.report.templating import render
from histoline.pipeline.outputs import Kind, Output, header_of, start_of
from histoline.pipeline.sweeps.advice import advice
from histoline.pipeline.sweeps.board import TEST_FIGURES, Board, Figure, Row

OF_ROWS = ["board", "rank", "model", "validation", "test", "behind", "noise", "standing"]
OF_ROWS += ["training_seconds", "gmac_per_image"]
LAST = ["state", "version", "report", "warning"]


def _is_table(file: Path) -> bool:
    header = header_of(file)
    rest = header[len(OF_ROWS) :]
    return header[: len(OF_ROWS)] == OF_ROWS and all(": " in n or n in LAST for n in rest)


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
    names = (name for line in lines for name in line if name not in LAST)
    header = list(dict.fromkeys([*OF_ROWS, *names, *LAST]))
    return csv_bytes([header, *([line.get(name) for name in header] for line in lines)])


def as_page(boards: list[Board], page: Output) -> bytes:
    template = Path(__file__).parent / "templates" / "leaderboard.html.j2"
    helpers = {"points": points, "advice": advice, "link": functools.partial(_link, page)}
    return render(template, boards=boards, **helpers).encode(errors="replace")


def _link(page: Output, target: Path) -> str:
    """Relative, so that the two can move together, unless the page's own place is in doubt."""
    place = Path(os.path.abspath(page.path))
    if page.is_stream or place != page.path.resolve():
        return target.resolve().as_uri()
    return quote(os.fsencode(os.path.relpath(target.resolve(), place.parent)))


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
        yield line + list(zip(LAST, _last_cells(row, board), strict=True))


def _last_cells(row: Row, board: Board) -> list[Cell]:
    outcomes = row.outcomes.values()
    return [
        row.state,
        "; ".join(each.version for each in outcomes if each.version),
        "; ".join(str(each.report.resolve()) for each in outcomes if each.report),
        " ".join(board.warnings),
    ]


def _with_spread(name: str, figure: Figure | None) -> list[tuple[str, Cell]]:
    return [(name, figure.mean), (f"{name} sd", figure.spread)] if figure else []
