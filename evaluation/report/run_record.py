"""Everything that is known about one run, and its machine-readable files."""

from dataclasses import dataclass
from pathlib import Path

from histoline.common.atomic import write_atomically
from histoline.common.spreadsheet import write_csv, write_table
from histoline.datasets.inventory import Split
from histoline.datasets.slides.counts import TILING_FILE, tiling_table
from histoline.evaluation.drift import Drift
from histoline.evaluation.patient_table import PATIENTS_FILE
from histoline.evaluation.report.metrics import METRICS_FILE, FastMetrics, Metrics, Timing
from histoline.evaluation.report.predictions import (
    LEFT_OUT_FILE,
    OUT_OF_FOLD_FILE,
    SPLITS_FILE,
    TEST_FILE,
    VALIDATION_FILE,
    left_out_table,
    predictions_table,
    write_predictions,
)
from histoline.evaluation.report.scored import Scored
from histoline.evaluation.report.summary import Summary
from histoline.evaluation.results import Evaluation
from histoline.evaluation.slices import OVERALL
from histoline.evaluation.verdict import Verdict
from histoline.model.training_record import TrainingRecord


@dataclass(frozen=True)
class RunRecord(Scored):
    run_id: str
    verdict: Verdict
    drift: Drift
    training: TrainingRecord
    version: str | None
    pushed: bool
    timings: dict[str, Timing]
    summary: Summary

    def metrics(self) -> Metrics:
        results = self.evaluation
        return Metrics(
            blessed=self.verdict.blessed,
            pushed=self.pushed,
            version=self.version,
            protocol=self.inventory.protocol,
            summary=self.summary,
            verdict=self.verdict,
            **dict(self.figures(self.inventory.describe_protocol())),
            fast=_fast_metrics(results, results.fast) if results.fast else None,
            test_labels_changed_in_review=len(self.scored.relabelled("test")),
            drift=self.drift,
            training=self.training.summary(),
            timings=self.timings,
        )

    def write(self, folder: Path) -> None:
        results = self.evaluation
        self.inventory.write(folder)
        write_csv(
            folder / SPLITS_FILE,
            ["path", "group", "label", "split"],
            ([i.path, i.group, i.label, i.split] for i in self.inventory.images),
        )
        write_table(folder / LEFT_OUT_FILE, left_out_table(self.inventory.left_out))
        if self.inventory.slides:
            write_table(folder / TILING_FILE, tiling_table(self.inventory.slides))
        tables: list[tuple[str, Split, dict[str, list[float]]]] = [
            (TEST_FILE, "test", results.probabilities),
            (VALIDATION_FILE, "validation", self.training.validation_probabilities),
        ]
        for name, split, probabilities in tables:
            rows = [(image, probabilities[image.path]) for image in self.scored.split(split)]
            deciding = results.deciding if split == "test" else {}
            write_table(
                folder / name, predictions_table(results.classes, rows, results.point, deciding)
            )
        if results.by_patient:
            write_table(folder / PATIENTS_FILE, results.by_patient.table(self.model))
        by_path = {image.path: image for image in self.inventory.images}
        doubted = ((by_path[path], row) for path, row in self.training.out_of_fold.items())
        write_predictions(folder / OUT_OF_FOLD_FILE, results.classes, doubted)
        write_atomically(folder / METRICS_FILE, self.metrics().model_dump_json(indent=2).encode())


def _fast_metrics(results: Evaluation, fast: Evaluation) -> FastMetrics:
    slices = dict(fast.slices)
    return FastMetrics(**fast.beside(results), overall=slices.pop(OVERALL), slices=slices)
