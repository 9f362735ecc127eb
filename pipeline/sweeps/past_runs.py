"""Reads a workspace's sweeps and runs into leaderboards. A damaged file costs only its own run."""

import contextlib
import csv
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from histoline.components.report.predictions import VALIDATION_FILE
from histoline.imaging.errors import InputError
from histoline.pipeline.sweeps.board import Board, board_of
from histoline.pipeline.sweeps.noise import read_validation
from histoline.pipeline.sweeps.records import RESULT_FILE, Entry, Index, Result
from histoline.trainer.settings import Recipe

DAMAGE = ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError, csv.Error


def boards_of_sweeps(files: list[Path], root: Path, problems: list[str]) -> list[Board]:
    boards = []
    for file in files:
        with _noted(problems), _reading(file):
            index = Index.read(file)
            for entry in index.entries:
                _check_result(entry, root)
                if entry.folder:
                    _check_validation(root / entry.folder, problems)
            boards.append(board_of(index, root))
    return boards


def boards_of_runs(root: Path, problems: list[str]) -> list[Board]:
    """One for each split that runs were tested on."""
    entries: dict[str, dict[str, Entry]] = defaultdict(dict)
    results: dict[str, Result] = {}
    for folder in filter(_has_ended, sorted(root.glob("runs/[0-9]*"))):
        with _noted(problems):
            result, was_cached = _read_metrics(folder / "metrics.json")
            row = _read_changes(folder / "config.yaml")
            split = _read_split(folder / "splits.csv", result.test.count)
            _check_validation(folder, problems)
            # A run from the cache repeats an earlier one, and has no training time of its own.
            if row not in entries[split] or not was_cached:
                column, place = f"{result.test.count:,} test images", f"runs/{folder.name}"
                entries[split][row] = Entry(
                    row=row, column=column, seed=0, data="DATA", folder=place
                )
                results[place] = result
    return [
        board_of(
            Index(name=f"Pipeline runs on split {split[:6]}", entries=own.values()), root, results
        )
        for split, own in entries.items()
    ]


@contextlib.contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    except DAMAGE as error:
        raise InputError(f"{file} is damaged") from error


@contextlib.contextmanager
def _noted(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems.append(str(error))


def _check_result(entry: Entry, root: Path) -> None:
    """A run whose result cannot be read is shown as one that failed."""
    if entry.folder:
        try:
            with _reading(file := root / entry.folder / RESULT_FILE):
                Result.model_validate_json(file.read_bytes())
        except InputError as error:
            entry.folder, entry.error = None, str(error)


def _check_validation(folder: Path, problems: list[str]) -> None:
    """Without the table, a run keeps its rank, and only its noise is unknown."""
    with _noted(problems), _reading(folder / VALIDATION_FILE):
        read_validation(folder)


def _has_ended(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("metrics.json", "report.html"))


def _read_metrics(file: Path) -> tuple[Result, bool]:
    """Only Histoline's own runner times the steps, and so knows which came from the cache."""
    with _reading(file):
        metrics = json.loads(file.read_bytes())
        return _result(metrics), metrics["timings"].get("Trainer", {}).get("cached", False)


def _read_changes(file: Path) -> str:
    with _reading(file):
        config = yaml.safe_load(file.read_bytes())
        if "serving" not in config:  # It follows the recipe.
            raise ValueError("cut short")
        return _changes(config) or "default"


def _read_split(file: Path, tested: int) -> str:
    with _reading(file):
        content = file.read_bytes()
        rows = csv.DictReader(content.decode(errors="replace").splitlines(keepends=True))
        if sum(row["split"] == "test" for row in rows) != tested:
            raise ValueError("cut short")
        return hashlib.sha256(content).hexdigest()


def _changes(config: dict[str, Any]) -> str:
    return ", ".join(
        f"{section}.{key}={_as_typed(value)}"
        for section, usual in Recipe().model_dump(mode="json").items()
        for key, value in config.get(section, {}).items()
        if value != usual.get(key) and key != "weights_dir"
    )


def _as_typed(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}:{each}" for key, each in value.items()).removeprefix("all:")
    return "+".join(value) if isinstance(value, list) else str(value)


def _result(metrics: dict[str, Any]) -> Result:
    return Result(
        classes=metrics["classes"],
        protocol=metrics["protocol"],
        protocol_note=metrics["protocol_note"],
        validation_balanced_accuracy=metrics["training"]["validation_balanced_accuracy"],
        test=metrics["overall"],
        intervals=metrics["overall"]["intervals"],
        training_seconds=metrics["training"]["seconds"],
        multiply_adds=metrics["model"]["multiply_adds"],
    )
