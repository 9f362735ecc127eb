"""`histoline runs`: a workspace's leaderboards, in the terminal, as CSV and as HTML."""

import shlex
from pathlib import Path

from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from histoline.imaging.errors import InputError
from histoline.pipeline.display import Display, printable
from histoline.pipeline.outputs import check_distinct, claim, write_together
from histoline.pipeline.sweeps.board import Board, Row
from histoline.pipeline.sweeps.past_runs import boards_of_runs, boards_of_sweeps
from histoline.pipeline.sweeps.publishing import PAGE, TABLE, as_page, as_table, points
from histoline.pipeline.workspace import Workspace

FAILURES_SHOWN = 10


def show_runs(
    folder: Path, sweep: str | None, csv: Path | None, html: Path | None, display: Display
) -> None:
    files = {file.stem: file for file in sorted(Workspace(folder).sweeps.glob("*.json"))}
    if sweep is not None and sweep not in files:
        raise InputError(f"{folder} has no sweep {sweep!r}. It has: {', '.join(files) or 'none'}")
    asked = ("--csv", csv, TABLE, as_table), ("--html", html, PAGE, as_page)
    outputs = {claim(opt, file, kind, display): make for opt, file, kind, make in asked if file}
    check_distinct(list(outputs))
    problems: list[str] = []
    boards = boards_of_sweeps([f for n, f in files.items() if sweep in (None, n)], folder, problems)
    boards += [] if sweep else boards_of_runs(folder, problems)
    if not boards and problems:
        raise InputError.listing(f"No sweep or run in {folder} can be read:", problems)
    if not boards:
        raise InputError(f"{folder} holds no sweep, and no run that has ended")
    for board in boards:
        show_board(board, display)
    for problem in problems:
        display.warn(f"Left out: {problem}")
    write_together({output: make(boards) for output, make in outputs.items()})
    for output in outputs:
        display.say(f"Wrote {output.path}")


def show_board(board: Board, display: Display) -> None:
    folds = f", {board.folds}-fold cross-validation" if board.folds else ""
    display.say(f"{board.name}{folds}", "bold")
    if board.rows:
        display.say("Balanced accuracy in %: validation, then (test). ± is over seeds.", "dim")
        _print_whole(_table(board), display)
        display.say(board.verdict)
        for note in dict.fromkeys(map(board.protocol, board.weights)):
            columns = [column for column in board.weights if board.protocol(column) == note]
            display.say(f"{'; '.join(columns)}: {note}", "dim")
    if board.rows and board.rows[0].rank:
        cell = min(board.rows[0].cells.values(), key=lambda each: each.may_leak)
        config = next(iter(cell.folders.values())) / "config.yaml"
        words = ["histoline", "run", cell.data, "--out", "DIR", "--config", str(config)]
        advice = shlex.join(words) if config.is_file() else f"{config} is missing"
        display.say(f"To push the leader: {advice}")
    failed = [entry for entry in board.unfinished if entry.error]
    for entry in failed[:FAILURES_SHOWN]:
        cause = str(entry.error).partition("\n")[0]
        display.say(f"No result: {entry.column}; {entry.row}; seed {entry.seed}: {cause}", "yellow")
    if more := len(board.unfinished) - len(failed[:FAILURES_SHOWN]):
        display.say(f"{more:,} more runs have no result yet.", "yellow")
    display.say()


def _table(board: Board) -> Table:
    has_average = len(board.weights) > 1
    table = Table("", "Model", box=None, pad_edge=False)
    averages = ["Average"] if has_average else []
    for title in [*board.weights, *averages, "Behind", "Fit, s", "GMAC"]:
        table.add_column(Text(printable(title)), justify="right")
    for row in board.rows:
        cells = [row.cells.get(column) for column in board.weights]
        texts = [f"{cell.validation} ({cell.test()})" if cell else "" for cell in cells]
        texts += [
            f"{points(row.validation)} ({points(row.test)})" if row.rank else ""
        ] * has_average
        costs = f"{row.seconds:.1f}", f"{row.billions:.1f}"
        table.add_row(str(row.rank or ""), Text(printable(row.name)), *texts, _behind(row), *costs)
    return table


def _behind(row: Row) -> str:
    return row.standing if row.behind is None else f"{points(row.behind)}, {row.standing}"


def _print_whole(table: Table, display: Display) -> None:
    """Rich would cut figures short to fit the terminal."""
    console = display.out
    table.width = Measurement.get(console, console.options.update_width(10_000), table).maximum
    console.print(table, crop=False)
