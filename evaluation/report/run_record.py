"""Everything that is known about one run, and its machine-readable files."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import BaseModel, TypeAdapter

from histoline.common.spreadsheet import write_csv
from histoline.components.data.drift import Drift
from histoline.datasets.inventory import Inventory
from histoline.evaluation.report.faithfulness import Faithfulness
from histoline.evaluation.report.predictions import (
    OUT_OF_FOLD_FILE,
    TEST_FILE,
    VALIDATION_FILE,
    write_predictions,
)
from histoline.evaluation.report.summary import Summary
from histoline.evaluation.results import Evaluation
from histoline.evaluation.slices import OVERALL
from histoline.evaluation.verdict import Verdict
from histoline.model.answers import FLAGS
from histoline.model.export.info import ModelInfo
from histoline.model.training_record import TrainingRecord

TIMINGS_FILE = "timings.json"


class Timing(BaseModel):
    seconds: float
    cached: bool


def read_timings(run_dir: Path) -> dict[str, Timing]:
    """Only the runner can time the steps, and one that is not Histoline's leaves no file."""
    file = run_dir / TIMINGS_FILE
    return TypeAdapter(dict[str, Timing]).validate_json(file.read_bytes()) if file.exists() else {}


class Flagged(BaseModel):
    count: int
    share: float
    accuracy: float | None


@dataclass(frozen=True)
class RunRecord:
    run_id: str
    inventory: Inventory
    evaluation: Evaluation
    verdict: Verdict
    drift: Drift
    faithfulness: Faithfulness
    model: ModelInfo
    training: TrainingRecord
    version: str | None
    pushed: bool
    timings: dict[str, Timing]
    summary: Summary

    def flagged(self) -> dict[str, Flagged]:
        """The test images with each flag, with any, and with none."""
        raised, results = self.evaluation.flags, self.evaluation
        test = self.inventory.split("test")
        sets = {flag: [i for i in test if flag in raised.get(i.path, ())] for flag in FLAGS}
        sets["any"] = [image for image in test if image.path in raised]
        sets["none"] = [image for image in test if image.path not in raised]
        return {
            name: Flagged(
                count=len(images),
                share=len(images) / len(test),
                accuracy=fmean(results.predicted(i) == i.label for i in images) if images else None,
            )
            for name, images in sets.items()
        }

    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json."""
        results = self.evaluation
        slices = {
            name: scores.model_dump() | {"intervals": results.intervals[name].model_dump()}
            for name, scores in results.slices.items()
        }
        return {
            "format_version": 1,
            "blessed": self.verdict.blessed,
            "pushed": self.pushed,
            "version": self.version,
            "protocol": self.inventory.protocol,
            "protocol_note": self.inventory.describe_protocol(),
            "synthetic": self.inventory.is_synthetic,
            "classes": self.evaluation.classes,
            "positive_class": self.evaluation.positive_class,
            "summary": self.summary.model_dump(),
            "verdict": self.verdict.model_dump(),
            "overall": slices.pop(OVERALL),
            "patient_level": results.patients and results.patients.model_dump(),
            "slices": slices,
            "fast": results.fast and _fast_metrics(results, results.fast),
            "flags": {name: each.model_dump() for name, each in self.flagged().items()},
            "faithfulness": self.faithfulness.model_dump(),
            "test_labels_changed_in_review": len(self.inventory.relabelled("test")),
            "drift": self.drift.model_dump(),
            "left_out": len(self.inventory.left_out),
            "model": self.model.model_dump(),
            "training": self.training.model_dump(
                exclude={"validation_probabilities", "out_of_fold"}
            ),
            "timings": {name: timing.model_dump() for name, timing in self.timings.items()},
        }

    def write_tables(self, folder: Path) -> None:
        results = self.evaluation
        self.inventory.write(folder)
        write_csv(
            folder / "splits.csv",
            ["path", "group", "label", "split"],
            ([i.path, i.group, i.label, i.split] for i in self.inventory.images),
        )
        left_out = ([each.path, each.reason] for each in self.inventory.left_out)
        write_csv(folder / "left_out.csv", ["path", "reason"], left_out)
        for name, split, probabilities in [
            (TEST_FILE, "test", results.probabilities),
            (VALIDATION_FILE, "validation", self.training.validation_probabilities),
        ]:
            images = [image for image in self.inventory.images if image.split == split]
            rows = [(image, probabilities[image.path]) for image in images]
            write_predictions(folder / name, results.classes, rows)
        by_path = {image.path: image for image in self.inventory.images}
        doubted = ((by_path[path], row) for path, row in self.training.out_of_fold.items())
        write_predictions(folder / OUT_OF_FOLD_FILE, results.classes, doubted)


def _fast_metrics(results: Evaluation, fast: Evaluation) -> dict[str, Any]:
    slices = {name: scores.model_dump() for name, scores in fast.slices.items()}
    return {**fast.beside(results), "overall": slices.pop(OVERALL), "slices": slices}
