"""What a sweep leaves in a workspace: a folder for each run, and an index of them."""

import statistics
from pathlib import Path

from pydantic import BaseModel, ValidationError

from histoline.common.atomic import write_atomically
from histoline.common.errors import InputError
from histoline.evaluation.scores import Scores
from histoline.evaluation.uncertainty import Intervals

RESULT_FILE = "result.json"


class Result(BaseModel):
    """With folds, the figures are of the pooled predictions."""

    format_version: int = 1
    classes: list[str]
    unit: str = "image"  # What the figures count.
    protocol: str
    protocol_note: str
    validation_balanced_accuracy: float
    test: Scores
    intervals: Intervals
    slices: dict[str, Scores] = {}
    held_out: dict[str, Scores] = {}  # Each fold's own, where the folds are by a column.
    # Of one fit, without the frozen members' features, which runs share.
    training_seconds: float
    multiply_adds: int

    def figure(self, name: str) -> float | None:
        """Sites are averaged: pooled, with their mixes of classes, they can beat every one."""
        values = [getattr(each, name) for each in self.held_out.values() or [self.test]]
        return None if None in values else statistics.fmean(values)

    @classmethod
    def read(cls, folder: Path) -> "Result":
        return cls.model_validate_json((folder / RESULT_FILE).read_bytes())


class Entry(BaseModel):
    row: str
    column: str
    weight: float = 1
    seed: int
    data: str
    folder: str | None = None  # Within the workspace. None until the run has a result.
    error: str | None = None
    note: str | None = None  # What its test figure is worth.


class Index(BaseModel):
    format_version: int = 1
    name: str
    folds: int | str | None = None  # How many, or by which column.
    entries: list[Entry]

    @classmethod
    def read(cls, file: Path) -> "Index":
        try:
            return cls.model_validate_json(file.read_bytes())
        except ValidationError as error:
            raise InputError(f"{file} is damaged. Run its sweep again to restore it.") from error

    def write(self, file: Path) -> None:
        write_atomically(file, self.model_dump_json(indent=1).encode())
