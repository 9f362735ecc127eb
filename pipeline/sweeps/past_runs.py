"""Reads a workspace's sweeps and runs into leaderboards. A damaged file costs only its own run."""

import contextlib
import csv
import functools
import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from histoline.common.errors import InputError, noting, passing_over
from histoline.common.locations import absolute
from histoline.evaluation.report.metrics import METRICS_FILE, REPORT_FILE, Metrics
from histoline.evaluation.report.predictions import SPLITS_FILE, VALIDATION_FILE
from histoline.pipeline.sweeps.board import Board, board_of
from histoline.pipeline.sweeps.noise import read_validation
from histoline.pipeline.sweeps.outcomes import Outcome, Serving
from histoline.pipeline.sweeps.records import RESULT_FILE, Entry, Index, Result
from histoline.pipeline.workspace import Workspace
from histoline.serving.places import Place
from histoline.settings.data import SourceSettings
from histoline.settings.deployment import ServingSettings
from histoline.settings.evaluation import DecisionSettings
from histoline.settings.identity import differences
from histoline.settings.layers import merged
from histoline.settings.members import UNCUT, implied_by
from histoline.settings.recipe import Recipe
from histoline.settings.stored import ADDED, data_in

DAMAGE = ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError, csv.Error, SyntaxError
CONFIG_FILE = "config.yaml"
RECIPE = Recipe().model_dump(mode="json") | {"decision": DecisionSettings().model_dump()}
UNTRIED = "training.seed", "model.fast_agreement"  # They make no other row in a sweep.


@dataclass(frozen=True)
class _Run:
    """One of the pipeline's."""

    recipe: str
    trial: str
    data: str
    split: str
    base: Place  # Its folder of versions.
    model_id: str
    result: Result
    outcome: Outcome


def boards_of(
    files: list[Path], root: Path, problems: list[str], *, with_runs: bool
) -> list[Board]:
    """A board for each sweep's index, and for each split that the pipeline's runs had."""
    runs, boards = _read_runs(root, problems if with_runs else []), []
    for file in files:
        with noting(problems), _reading(file):
            index = Index.read(file)
            for entry in index.entries:
                _check_result(entry, root)
                if entry.folder:
                    _check_validation(root / entry.folder, problems)
            boards.append(_marked(board_of(index, root), runs))
    by_split = defaultdict(list)
    for run in runs if with_runs else []:
        by_split[run.split].append(run)
    current = {run.base: run.split for run in runs}.values()
    return boards + [
        replace(_board_of_runs(own, root), is_outdated=split not in current)
        for split, own in by_split.items()
    ]


def board_of_sweep(index: Index, root: Path) -> Board:
    return _marked(board_of(index, root), _read_runs(root, []))


def _marked(board: Board, runs: list[_Run]) -> Board:
    """With what became of the recipes that the pipeline has run on the same data."""
    outcomes: dict[str, Outcome] = {}
    for run in runs:
        if run.outcome.replaces(outcomes.get(run.trial)):
            outcomes[run.trial] = run.outcome
    for cell in (cell for row in board.rows if runs for cell in row.cells.values()):
        with passing_over(), _reading(file := cell.first_folder / CONFIG_FILE):
            cell.outcome = outcomes.get(_trial(yaml.safe_load(file.read_bytes()), cell.data))
    return board


def _board_of_runs(runs: list[_Run], root: Path) -> Board:
    shown, column = _last_words(runs), Path(runs[-1].data).name or runs[-1].data
    repeats = Counter(run.recipe for run in shown)
    rows = {
        run.recipe + f" (run {run.outcome.folder.name})" * (repeats[run.recipe] > 1): run
        for run in shown
    }
    places = {row: f"runs/{run.outcome.folder.name}" for row, run in rows.items()}
    entries = [
        Entry(row=row, column=column, seed=0, data=run.data, folder=places[row])
        for row, run in rows.items()
    ]
    index = Index(name=f"Pipeline runs on split {runs[0].split[:6]}", entries=entries)
    board = board_of(index, root, {places[row]: run.result for row, run in rows.items()})
    for row in board.rows:
        row.cells[column].outcome = rows[row.name].outcome
    return board


def _last_words(runs: list[_Run]) -> list[_Run]:
    """The runs of the served models, which so win a tie, then each recipe's last, if another."""
    served: dict[tuple[str, str], _Run] = {}
    for run in (run for run in runs if run.outcome.state == "served"):
        earlier = served.get(key := (run.recipe, run.model_id))
        if run.outcome.replaces(earlier.outcome if earlier else None):
            served[key] = run
    last = {run.recipe: run for run in runs}
    return [*served.values(), *(run for run in last.values() if run.outcome.state != "served")]


def _read_runs(root: Path, problems: list[str]) -> list[_Run]:
    runs, serving = [], functools.cache(Serving)
    for folder in filter(_has_ended, sorted(root.glob("runs/[0-9]*"))):
        with noting(problems):
            with _reading(file := folder / CONFIG_FILE):
                text = file.read_text(encoding="utf-8")
                config, data = yaml.safe_load(text), data_in(text) or "DATA"
                # It follows the recipe, so a file that is cut short fails here.
                base = Workspace(root).serving(ServingSettings(**config["serving"]))
                names = _recipe(config), _trial(config, data)
            with _reading(folder / METRICS_FILE):
                metrics = Metrics.read(folder)
                result, outcome = _result(metrics), serving(base).outcome(folder, metrics)
            split = _read_split(folder / SPLITS_FILE, result)
            _check_validation(folder, problems)
            runs.append(_Run(*names, data, split, base, metrics.model.model_id, result, outcome))
    return runs


@contextlib.contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    except DAMAGE as error:
        raise InputError(f"{file} is damaged") from error


def _check_result(entry: Entry, root: Path) -> None:
    """A run whose result cannot be read is shown as one that failed."""
    if entry.folder:
        try:
            with _reading(root / entry.folder / RESULT_FILE):
                Result.read(root / entry.folder)
        except InputError as error:
            entry.folder, entry.error = None, str(error)


def _check_validation(folder: Path, problems: list[str]) -> None:
    """Without the table, a run keeps its rank, and only its noise is unknown."""
    with noting(problems), _reading(folder / VALIDATION_FILE):
        read_validation(folder)


def _has_ended(folder: Path) -> bool:
    return any((folder / name).exists() for name in (METRICS_FILE, REPORT_FILE))


def _read_split(file: Path, result: Result) -> str:
    with _reading(file):
        content = file.read_bytes()
        rows = csv.DictReader(content.decode(errors="replace").splitlines(keepends=True))
        tested = sum(row["split"] == "test" for row in rows)
        if tested < result.test.count or (tested > result.test.count and result.unit == "image"):
            raise ValueError("cut short")
        # Figures by slide and by tile cannot share a table.
        return hashlib.sha256(content + result.unit.replace("image", "").encode()).hexdigest()


def _changes(config: dict[str, Any], usual: dict[str, Any]) -> dict[str, str]:
    config = _with_added(config)
    implied = implied_by(differences(config, usual).get("model", {}))
    usual = usual | {"model": usual["model"] | implied}
    return {
        f"{section}.{key}": _as_typed(value)
        for section, changed in differences(config, usual, {"model.weights_dir"}).items()
        for key, value in changed.items()
    }


def _recipe(config: dict[str, Any]) -> str:
    return ", ".join(f"{k}={value}" for k, value in _changes(config, RECIPE).items()) or "default"


def _trial(config: dict[str, Any], data: str) -> str:
    """The same for a sweep's cell, and for a run of its recipe on its data with any seed."""
    changes = _changes(config, RECIPE | {"data": SourceSettings().model_dump(mode="json")})
    kept = {key: value for key, value in changes.items() if key not in UNTRIED}
    return repr((absolute(data), config.get("task"), config["split"]["by"], sorted(kept.items())))


def _with_added(config: dict[str, Any]) -> dict[str, Any]:
    """An earlier release's run lacks some settings. They count where they would have acted."""
    acts = {
        "model": config["model"]["head"] == "linear",
        "training": config["training"]["unfreeze"],
    }
    acting = {k: v for k, v in ADDED.items() if acts.get(k.partition(".")[0])}
    return merged([{"model": UNCUT}, acting, config])


def _as_typed(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}:{each}" for key, each in value.items()).removeprefix("all:")
    return "+".join(map(str, value)) if isinstance(value, list) else str(value)


def _result(metrics: Metrics) -> Result:
    return Result(
        classes=metrics.classes,
        unit=metrics.unit,
        protocol=metrics.protocol,
        protocol_note=metrics.protocol_note,
        validation_balanced_accuracy=metrics.training.validation_balanced_accuracy,
        test=metrics.overall.model_dump(),
        intervals=metrics.overall.intervals,
        training_seconds=metrics.training.seconds,
        multiply_adds=metrics.model.multiply_adds,
    )
