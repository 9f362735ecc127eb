"""metrics.json and timings.json. The schemas in docs/reference are made from this."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, TypeAdapter, ValidationError

from histoline.common.errors import InputError
from histoline.evaluation.cohort.overlap import Overlap
from histoline.evaluation.drift import Drift
from histoline.evaluation.patient_figures import PatientFigures
from histoline.evaluation.report.faithfulness import Faithfulness
from histoline.evaluation.report.summary import Summary
from histoline.evaluation.report.weak_spots import WeakSpot
from histoline.evaluation.scores import Scores
from histoline.evaluation.uncertainty import PatientScores, SliceMetrics
from histoline.evaluation.verdict import Verdict
from histoline.model.export.info import ModelInfo
from histoline.model.shift import Shift
from histoline.model.training_record import TrainingSummary

METRICS_FILE, TIMINGS_FILE, REPORT_FILE = "metrics.json", "timings.json", "report.html"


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


class FastMetrics(BaseModel):
    """Of the `fast` signature, where it has an early exit."""

    deferred: float
    agreement: float
    overall: Scores
    slices: dict[str, Scores]


class Figures(BaseModel):
    """What a run and a cohort both report."""

    protocol_note: str
    synthetic: bool
    unit: str = "image"  # What `count` counts: images, or for diagnoses slides or patients.
    classes: list[str]
    positive_class: str | None
    overall: SliceMetrics
    patient_level: PatientScores | None
    by_patient: PatientFigures | None = None  # Where patients are known.
    slices: dict[str, SliceMetrics]
    flags: dict[str, Flagged]
    faithfulness: Faithfulness
    left_out: int
    model: ModelInfo


class _RunOutcome(BaseModel):
    """A base of its own, since pydantic writes the last base's fields first."""

    format_version: Literal[1] = 1
    blessed: bool
    pushed: bool
    version: str | None
    protocol: Literal["group", "external", "image", "no_groups"]
    summary: Summary | None = None  # The first release wrote none.
    verdict: Verdict


class Metrics(Figures, _RunOutcome):
    """All figures are of the test split, but those under `training`."""

    fast: FastMetrics | None
    test_labels_changed_in_review: int
    drift: Drift
    training: TrainingSummary
    timings: dict[str, Timing]

    @classmethod
    def read(cls, run_dir: Path) -> Self:
        try:
            return cls.model_validate_json((run_dir / METRICS_FILE).read_bytes())
        except ValidationError as error:
            raise InputError(f"{run_dir / METRICS_FILE} is damaged") from error


class CohortSummary(BaseModel):
    data: str
    model: str  # Its folder, or its server.
    own_test_balanced_accuracy: float | None  # In the run that pushed it, where that is known.
    weakest_class: WeakSpot
    weakest_slices: list[WeakSpot]
    notes: list[str]


class _CohortOutcome(BaseModel):
    format_version: Literal[1] = 1
    protocol: Literal["cohort"] = "cohort"
    version: str | None
    summary: CohortSummary
    overlap: Overlap
    shift: Shift


class CohortMetrics(Figures, _CohortOutcome):
    """What `histoline evaluate` writes: a run's figures, with no gate and no training."""
