"""Reads a finished run back from its folder, for review."""

import contextlib
import csv
import functools
import itertools
import json
import shlex
from dataclasses import dataclass
from pathlib import Path

from histoline.common.errors import InputError
from histoline.common.spreadsheet import as_typed
from histoline.datasets.cells import EXTERNAL, MISSING
from histoline.datasets.inventory import ImageRecord, Inventory
from histoline.datasets.names import read_name
from histoline.datasets.patients import group_in
from histoline.datasets.storage import read_bytes
from histoline.evaluation.report.metrics import Metrics
from histoline.evaluation.report.predictions import OUT_OF_FOLD_FILE, TEST_FILE
from histoline.model.export.info import INFO_FILE, ModelInfo
from histoline.model.export.integrity import check_whole
from histoline.pipeline.workspace import Workspace
from histoline.review.cases import Answer, Answered, Case, ReviewedRun
from histoline.settings.config import Config, stored_config
from histoline.settings.data import SourceSettings, TileSettings


@dataclass(frozen=True)
class FinishedRun:
    workspace: Workspace
    folder: Path

    @classmethod
    def find(cls, workspace: Workspace, name: str) -> "FinishedRun":
        runs = {
            file.parent.name: file.parent for file in workspace.root.glob("runs/*/metrics.json")
        }
        if not runs:
            raise InputError(f"{workspace.root} holds no finished run. `histoline run` makes one.")
        if name not in runs:
            raise InputError(f"There is no run {name!r}. The runs: {', '.join(sorted(runs))}")
        return cls(workspace, runs[name].resolve())

    @functools.cached_property
    def config(self) -> Config:
        return stored_config(self.folder)

    @functools.cached_property
    def metrics(self) -> Metrics:
        return Metrics.read(self.folder)

    def saved_model(self) -> Path:
        """The run's own, though a newer one is served, or it was never pushed."""
        pushed = self.workspace.serving(self.config.serving).glob(f"**/[0-9]*/{INFO_FILE}")
        trained = self.workspace.artifacts.glob(f"Trainer/model/*/*/{INFO_FILE}")
        for folder in (file.parents[1] for file in [*sorted(pushed, reverse=True), *trained]):
            with contextlib.suppress(InputError):  # Another copy may be whole.
                if ModelInfo.read(folder).model_id == self.metrics.model.model_id:
                    check_whole(folder)
                    return folder
        raise InputError(
            f"The model of run {self.folder.name} is gone. Name another with --server."
        )

    def for_review(self) -> ReviewedRun:
        images = self.inventory().images
        # A manifest names every patient or none. Those that file names give are read again.
        has_groups = all(image.group or image.is_external for image in images)
        cases = [
            Case(
                image.digest,
                image.identity or image.digest,
                image.path,
                functools.partial(read_bytes, image.location),
                _manifest_row(image, has_groups),
                image.group,
            )
            for image in images
        ]
        model_id = self.metrics.model.model_id
        by_name = any(i.group and i.group == read_name(Path(i.path).name).group for i in images)
        patient = functools.partial(patient_of, self.config.data.group_pattern, by_name)
        version = self.metrics.version or model_id
        # A separate test set's paths may repeat the others'.
        tested = {c.name: c for c, i in zip(cases, images, strict=True) if i.split == "test"}
        learnt = {c.name: c for c, i in zip(cases, images, strict=True) if i.split != "test"}
        return ReviewedRun(
            f"Run {self.folder.name}",
            cases,
            model_id,
            patient,
            self.rerun("reviewed.csv"),
            self._answered(TEST_FILE, tested, version),
            self._answered(OUT_OF_FOLD_FILE, learnt, f"{version}, out of fold"),
        )

    def rerun(self, manifest: str) -> str:
        """The manifest has these settings applied already, so the command takes them back."""
        kept = {"skip_unreadable", "label_level", *TileSettings.model_fields}
        defaults = SourceSettings().model_dump(mode="json", exclude=kept)
        used = self.config.data.model_dump(mode="json")
        undone = [f"data.{k}={json.dumps(v)}" for k, v in defaults.items() if used[k] != v]
        undone += ["task=null"] if self.config.task == "subtype" else []
        # It may have come from the files' names, which a dropped image does not share.
        if microns := self.metrics.model.microns_per_pixel:
            undone += [f"data.microns_per_pixel={microns}"]
        words = ["histoline", "run", manifest, "--out", str(self.workspace.root)]
        words += ["--config", str(self.folder / "config.yaml")]
        return shlex.join(words + [word for each in undone for word in ("--set", each)])

    def inventory(self) -> Inventory:
        return Inventory.read(self.folder)

    def _answered(self, table: str, cases: dict[str, Case], version: str) -> Answered:
        if not (self.folder / table).exists():  # An older run has no out-of-fold answers.
            return []
        answered = []
        with (self.folder / table).open(newline="", encoding="utf-8") as file:
            for row in itertools.islice(csv.reader(file), 1, None):
                path, _, label, predicted, *cells = map(as_typed, row)
                odds = dict(zip(self.metrics.classes, map(float, cells), strict=True))
                answer = Answer(version, predicted, odds[predicted], odds.get(label))
                answered += [(cases[path], answer)] if path in cases else []
        return answered


def patient_of(pattern: str | None, by_name: bool, name: str, typed: str) -> str | None:
    """Where the run's patients come from file names, a dropped file's name wins."""
    named = (pattern and group_in(pattern, name)) or (by_name and read_name(name).group)
    return named or (None if typed in MISSING else typed)


def _manifest_row(image: ImageRecord, has_groups: bool) -> dict[str, str]:
    known = {
        "path": image.location,
        "label": image.label,
        "patient": image.group if has_groups or image.is_external else None,
        "split": EXTERNAL if image.is_external else image.split,
        "magnification": image.magnification,
        "subtype": image.subtype,
    }
    return {name: str(value) for name, value in known.items() if value} | image.columns
