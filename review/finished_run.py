"""Reads a finished run back from its folder, for review."""

import csv
import functools
import json
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from histoline.common.errors import BucketError, InputError
from histoline.common.spreadsheet import as_typed
from histoline.datasets.cells import EXTERNAL
from histoline.datasets.inventory import Inventory
from histoline.evaluation.report.metrics import Metrics
from histoline.evaluation.report.predictions import OUT_OF_FOLD_FILE, TEST_FILE, VALIDATION_FILE
from histoline.pipeline.workspace import Workspace
from histoline.review.cases import Answer, Answered, ReviewedRun
from histoline.review.run_cases import is_outlined, reviewed_run
from histoline.review.slides.places import legible
from histoline.serving.layout import WITHDRAWN
from histoline.serving.versions import list_versions, whole_copy_of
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
        base, model_id = self.workspace.serving(self.config.serving), self.metrics.model.model_id
        outage = None
        try:
            pushed = reversed(list_versions(base / WITHDRAWN) + list_versions(base))
            if found := whole_copy_of(model_id, pushed):
                return found
        except BucketError as error:
            outage = error
        if found := whole_copy_of(model_id, self.workspace.artifacts.glob("Trainer/model/*/*")):
            return found
        raise outage or InputError(
            f"The model of run {self.folder.name} is gone. Name another with --server."
        )

    def for_review(self) -> ReviewedRun:
        tables = {name: self._rows(name) for name in (TEST_FILE, VALIDATION_FILE, OUT_OF_FOLD_FILE)}
        deciding = {row["path"]: row.get("deciding", "") for t in tables.values() for row in t}
        run = reviewed_run(self._inventory, self.config.data, deciding)
        version = self.metrics.version or self.metrics.model.model_id

        def answered(table: str, version: str, *splits: str) -> Answered:
            # A separate test set's paths may repeat the others'.
            named = {c.name: c for c in run.bags or run.cases if c.row["split"] in splits}
            rows = ((named.get(legible(row["path"])), row) for row in tables[table])
            return [(case, self._answer(row, version)) for case, row in rows if case]

        return replace(
            run,
            title=f"Run {self.folder.name}",
            model_id=self.metrics.model.model_id,
            rerun=self.rerun("reviewed.csv"),
            tested=answered(TEST_FILE, version, "test", EXTERNAL),
            suspects=answered(OUT_OF_FOLD_FILE, f"{version}, out of fold", "train", "validation"),
            validated=answered(VALIDATION_FILE, version, "validation") if run.bags else (),
        )

    def rerun(self, manifest: str) -> str:
        """The manifest has these settings applied already, so the command takes them back."""
        kept = {"skip_unreadable", "label_level", *TileSettings.model_fields}
        kept |= (
            {"label_map"} if is_outlined(self._inventory) else set()
        )  # The outlines are read again.
        kinds = {image.tile is None for image in self._inventory.images}
        kept |= {"test"} if len(kinds) > 1 else set()  # No manifest holds slides and images.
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
        return self._inventory

    @functools.cached_property
    def _inventory(self) -> Inventory:
        return Inventory.read(self.folder)

    def _rows(self, table: str) -> list[dict[str, str]]:
        if not (self.folder / table).exists():  # An older run has no out-of-fold answers.
            return []
        file = self.folder / table
        with file.open(newline="", encoding="utf-8", errors="surrogateescape") as text:
            return [{k: as_typed(v) for k, v in row.items()} for row in csv.DictReader(text)]

    def _answer(self, row: dict[str, str], version: str) -> Answer:
        odds = {name: float(row[f"p_{name}"]) for name in self.metrics.classes}
        return Answer(version, row["predicted"], odds[row["predicted"]], odds.get(row["label"]))
