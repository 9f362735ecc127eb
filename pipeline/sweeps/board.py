"""A leaderboard: a row for each recipe, a column for each data set, ranked on validation data."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from histoline.common.wording import SAME_WITHIN, compared, counted
from histoline.evaluation.uncertainty import too_small_note
from histoline.pipeline.sweeps.noise import margin
from histoline.pipeline.sweeps.outcomes import Outcome
from histoline.pipeline.sweeps.records import RESULT_FILE, Entry, Index, Result

TEST_FIGURES = ("balanced_accuracy", "accuracy", "precision", "recall", "f1", "specificity", "auc")


@dataclass(frozen=True)
class Figure:
    mean: float
    spread: float | None  # The standard deviation over seeds.

    @classmethod
    def of(cls, values: list[float]) -> "Figure":
        return cls(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)

    def __str__(self) -> str:
        spread = "" if self.spread is None else f" ±{100 * self.spread:.1f}"
        return f"{100 * self.mean:.1f}{spread}"


@dataclass
class Cell:
    data: str
    results: list[Result] = field(default_factory=list)
    folders: dict[int, Path] = field(default_factory=dict)  # By seed.
    outcome: Outcome | None = None  # Of the pipeline's run of this recipe on this data.

    @property
    def first_folder(self) -> Path:
        return next(iter(self.folders.values()))

    @property
    def warning(self) -> str | None:
        notes = (too_small_note(result.test.count, result.intervals) for result in self.results)
        return next(filter(None, notes), None)

    @property
    def may_leak(self) -> bool:
        return self.results[0].protocol in ("image", "no_groups")

    @property
    def validation(self) -> Figure:
        return Figure.of([result.validation_balanced_accuracy for result in self.results])

    def test(self, name: str = "balanced_accuracy") -> Figure | None:
        values = [each for result in self.results if (each := result.figure(name)) is not None]
        return Figure.of(values) if len(values) == len(self.results) else None


@dataclass
class Row:
    name: str
    cells: dict[str, Cell] = field(default_factory=dict)
    # These are None for a row that lacks a run which another has: it met other patients.
    rank: int | None = None
    validation: float | None = None
    test: float | None = None
    behind: float | None = None
    noise: float | None = None

    @property
    def outcomes(self) -> dict[str, Outcome]:
        return {column: cell.outcome for column, cell in self.cells.items() if cell.outcome}

    @property
    def state(self) -> str:
        return ", ".join(dict.fromkeys(outcome.state for outcome in self.outcomes.values()))

    @property
    def gap(self) -> tuple[str, str]:
        """The points behind the leader, and the noise."""
        behind, noise, _ = compared(100 * (self.behind or 0), 100 * (self.noise or 0), 0, style="f")
        return "" if self.behind is None else behind, "" if self.noise is None else noise

    @property
    def seconds(self) -> float:
        return statistics.fmean(r.training_seconds for c in self.cells.values() for r in c.results)

    @property
    def billions(self) -> float:
        """Of multiply-adds for each image."""
        counts = (result.multiply_adds for cell in self.cells.values() for result in cell.results)
        return statistics.fmean(counts) / 1e9

    @property
    def standing(self) -> str:
        if self.behind is None:
            return "leads" if self.rank else "incomplete"
        if self.noise is None:
            return "noise unknown"
        return "beyond noise" if self.behind > self.noise + SAME_WITHIN else "within noise"


@dataclass(frozen=True)
class Board:
    name: str
    root: Path  # The workspace.
    folds: int | str | None
    weights: dict[str, float]  # By column.
    rows: list[Row]
    unfinished: list[Entry]
    notes: dict[str, str] = field(default_factory=dict)  # By column.
    is_outdated: bool = False  # Later runs have another split, and know better what to push.

    def protocol(self, column: str) -> str:
        return self._any_cell(column).results[0].protocol_note

    @property
    def leaky_columns(self) -> list[str]:
        return [column for column in self.weights if self._any_cell(column).may_leak]

    def tested_on(self, column: str) -> str:
        result = self._any_cell(column).results[0]
        return counted(result.test.count, f"test {result.unit}")

    @property
    def warnings(self) -> list[str]:
        cells = (pair for row in reversed(self.rows) for pair in row.cells.items())
        return self._by_note({column: note for column, cell in cells if (note := cell.warning)})

    def _by_note(self, notes: dict[str, str]) -> list[str]:
        """Each once, after the columns that it is about, unless that is all of them."""
        sentences = []
        for note in dict.fromkeys(notes.values()):
            columns = [column for column, own in notes.items() if own == note]
            is_of_all = len(columns) == len(self.weights)
            sentences.append(note if is_of_all else f"{'; '.join(columns)}: {note}")
        return sentences

    def _any_cell(self, column: str) -> Cell:
        return next(row.cells[column] for row in self.rows if column in row.cells)

    @property
    def verdict(self) -> str:
        return " ".join([*self._elsewhere(), self._lead, *self._by_note(self.notes)])

    @property
    def best_held_out(self) -> Row | None:
        """Only where the folds are by a column."""
        ranked = (row for row in self.rows if row.rank and isinstance(self.folds, str))
        return max(ranked, key=lambda row: row.test or 0, default=None)

    def _elsewhere(self) -> Iterator[str]:
        """To rank by the held-out figures would spend them, and leave the leader no test."""
        if (best := self.best_held_out) is None:
            return
        leader = self.rows[0]
        yield f"With each {self.folds} held out, {best.name} does best, at {best.test:.1%}."
        if best is not leader:
            yield f"Validation's leader, {leader.name}, has {leader.test:.1%} there."
        yield (
            f"The ranking is by validation, which holds out no {self.folds} and cannot see that "
            f"gap. If you choose by the held-out figure, test on another {self.folds} afterwards."
        )

    @property
    def _lead(self) -> str:
        ranked = [row for row in self.rows if row.rank]
        if len(ranked) < 2:
            return "There are no two complete rows to compare."
        first, second = ranked[:2]
        behind, noise = second.gap
        if not float(behind):
            return f"{first.name} and {second.name} are level in validation."
        lead = f"{first.name} leads by {behind} points in validation"
        if second.noise is None:
            return f"{lead}. The noise is unknown: too few patients, or predictions, are at hand."
        side = "exceeds" if second.standing == "beyond noise" else "is within"
        return f"{lead}. That {side} the noise of {noise} points."


def board_of(index: Index, root: Path, known: dict[str, Result] | None = None) -> Board:
    """`known` holds results, by folder, that have no file of their own."""
    rows: dict[str, Row] = {}
    weights: dict[str, float] = {}
    for entry in index.entries:
        if entry.folder and (known or (root / entry.folder / RESULT_FILE).exists()):
            folder = root / entry.folder
            cells = rows.setdefault(entry.row, Row(entry.row)).cells
            cell = cells.setdefault(entry.column, Cell(entry.data))
            cell.results.append(known[entry.folder] if known else Result.read(folder))
            cell.folders[entry.seed], weights[entry.column] = folder, entry.weight
    ranked = _ranked(list(rows.values()), weights)
    others = [row for row in rows.values() if not row.rank]
    unfinished = [entry for entry in index.entries if not entry.folder]
    notes = {entry.column: entry.note for entry in index.entries if entry.folder and entry.note}
    return Board(index.name, root, index.folds, weights, ranked + others, unfinished, notes)


def _ranked(rows: list[Row], weights: dict[str, float]) -> list[Row]:
    counted = {column: weight for column, weight in weights.items() if weight}
    counted = counted or dict.fromkeys(weights, 1)

    def runs(row: Row) -> set[tuple[str, int]]:
        return {(c, seed) for c in counted if c in row.cells for seed in row.cells[c].folders}

    every_run = set().union(*map(runs, rows))
    complete = [row for row in rows if runs(row) == every_run]
    for row in complete:
        cells = [row.cells[column] for column in counted]
        tests = [figure.mean for cell in cells if (figure := cell.test())]
        row.validation = statistics.fmean([c.validation.mean for c in cells], counted.values())
        row.test = statistics.fmean(tests, counted.values())
    complete.sort(key=lambda row: -(row.validation or 0))
    for rank, row in enumerate(complete, start=1):
        row.rank, leader = rank, complete[0]
        if row is not leader:
            row.behind = (leader.validation or 0) - (row.validation or 0)
            columns = [(w, _pairs(leader.cells[c], row.cells[c])) for c, w in counted.items()]
            row.noise = margin(columns)
    return complete


def _pairs(one: Cell, other: Cell) -> list[tuple[Path, Path]]:
    return [(folder, other.folders[seed]) for seed, folder in one.folders.items()]
