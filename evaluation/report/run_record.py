"""Everything that is known about one run, and its machine-readable files."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from histoline.common.atomic import write_atomically
from histoline.common.spreadsheet import write_csv
from histoline.datasets.inventory import Inventory
from histoline.evaluation.drift import Drift
from histoline.evaluation.report.faithfulness import Faithfulness
from histoline.evaluation.report.metrics import (
    METRICS_FILE,
    FastMetrics,
    Flagged,
    Metrics,
    SliceMetrics,
    Timing,
)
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

    def metrics(self) -> Metrics:
        results = self.evaluation
        slices = {
            name: SliceMetrics(**dict(scores), intervals=results.intervals[name])
            for name, scores in results.slices.items()
        }
        return Metrics(
            blessed=self.verdict.blessed,
            pushed=self.pushed,
            version=self.version,
            protocol=self.inventory.protocol,
            protocol_note=self.inventory.describe_protocol(),
            synthetic=self.inventory.is_synthetic,
            classes=results.classes,
            positive_class=results.positive_class,
            summary=self.summary,
            verdict=self.verdict,
            overall=slices.pop(OVERALL),
            patient_level=results.patients,
            slices=slices,
            fast=_fast_metrics(results, results.fast) if results.fast else None,
            flags=self.flagged(),
            faithfulness=self.faithfulness,
            test_labels_changed_in_review=len(self.inventory.relabelled("test")),
            drift=self.drift,
            left_out=len(self.inventory.left_out),
            model=self.model,
            training=self.training.summary(),
            timings=self.timings,
        )

    def write(self, folder: Path) -> None:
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
        write_atomically(folder / METRICS_FILE, self.metrics().model_dump_json(indent=2).encode())


def _fast_metrics(results: Evaluation, fast: Evaluation) -> FastMetrics:
    slices = dict(fast.slices)
    return FastMetrics(**fast.beside(results), overall=slices.pop(OVERALL), slices=slices)
