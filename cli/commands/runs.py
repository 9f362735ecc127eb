"""`histoline runs`: a workspace's leaderboards, in the terminal, as CSV and as HTML."""

from pathlib import Path

from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from histoline.common.display import Display, printable
from histoline.common.errors import InputError
from histoline.common.wording import counted
from histoline.pipeline.outputs import check_distinct, claim, write_together
from histoline.pipeline.sweeps.advice import advice
from histoline.pipeline.sweeps.board import Board
from histoline.pipeline.sweeps.past_runs import boards_of
from histoline.pipeline.sweeps.publishing import PAGE, TABLE, as_page, as_table, points
from histoline.pipeline.workspace import Workspace

FAILURES_SHOWN = 10


def show_runs(
    folder: Path, sweep: str | None, csv: Path | None, html: Path | None, display: Display
) -> None:
    files = {file.stem: file for file in sorted(Workspace(folder).sweeps.glob("*.json"))}
    if sweep is not None and sweep not in files:
        raise InputError(f"{folder} has no sweep {sweep!r}. It has: {', '.join(files) or 'none'}")
    asked = ("--csv", csv, TABLE), ("--html", html, PAGE)
    outputs = [claim(option, file, kind, display) for option, file, kind in asked if file]
    check_distinct(outputs)
    problems: list[str] = []
    chosen = [file for name, file in files.items() if sweep in (None, name)]
    boards = boards_of(chosen, folder, problems, with_runs=sweep is None)
    if not boards and problems:
        raise InputError.listing(f"No sweep or run in {folder} can be read:", problems)
    if not boards:
        raise InputError(f"{folder} holds no sweep, and no run that has ended")
    for board in boards:
        show_board(board, display)
    for problem in problems:
        display.warn(f"Left out: {problem}")
    write_together({o: as_page(boards, o) if o.kind is PAGE else as_table(boards) for o in outputs})
    for output in outputs:
        display.say(f"Wrote {output.path}")


def show_board(board: Board, display: Display) -> None:
    folds = f", {board.folds}-fold cross-validation" if board.folds else ""
    folds = f", each {board.folds} held out in turn" if isinstance(board.folds, str) else folds
    display.say(f"{board.name}{folds}", "bold")
    if board.rows:
        display.say("Balanced accuracy in %, ranked by validation. ± is over seeds.", "dim")
        _print_whole(_table(board), display)
        display.say(board.verdict)
        for warning in board.warnings:
            display.say(warning, "yellow")
        for note in dict.fromkeys(map(board.protocol, board.weights)):
            columns = [column for column in board.weights if board.protocol(column) == note]
            display.say(f"{'; '.join(columns)}: {note}", "dim")
    for row in board.rows:
        for report in filter(None, (outcome.report for outcome in row.outcomes.values())):
            display.say(f"Report of {f'row {row.rank}' if row.rank else row.name}: {report}", "dim")
    for line in advice(board):
        display.say(line)
    failed = [entry for entry in board.unfinished if entry.error]
    for entry in failed[:FAILURES_SHOWN]:
        cause = str(entry.error).partition("\n")[0]
        display.say(f"No result: {entry.column}; {entry.row}; seed {entry.seed}: {cause}", "yellow")
    if more := len(board.unfinished) - len(failed[:FAILURES_SHOWN]):
        display.say(f"{counted(more, 'more run has', 'more runs have')} no result yet.", "yellow")
    display.say()


def _table(board: Board) -> Table:
    has_average = len(board.weights) > 1
    has_states = any(row.state for row in board.rows)
    table = Table("", "Model", *["State"] * has_states, box=None, pad_edge=False)
    columns = [*board.weights, *["Average"] * has_average]
    figures = [f"{column}\nvalidation (test)" for column in columns]
    for title in [*figures, "Behind", "Fit, s", "GMAC"]:
        table.add_column(Text(printable(title)), justify="right")
    for row in board.rows:
        cells = [row.cells.get(column) for column in board.weights]
        texts = [f"{cell.validation} ({cell.test()})" if cell else "" for cell in cells]
        if has_average:
            texts.append(f"{points(row.validation)} ({points(row.test)})" if row.rank else "")
        costs = f"{row.seconds:.1f}", f"{row.billions:.1f}"
        names = map(Text, [printable(row.name), *[row.state] * has_states])
        behind = row.standing if row.behind is None else f"{row.gap[0]}, {row.standing}"
        table.add_row(str(row.rank or ""), *names, *texts, behind, *costs)
    return table


def _print_whole(table: Table, display: Display) -> None:
    """Rich would cut figures short to fit the terminal."""
    console = display.out
    table.width = Measurement.get(console, console.options.update_width(10_000), table).maximum
    console.print(table, crop=False)
