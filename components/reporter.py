"""Reporter: writes a run's folder, and tells MLflow."""

import shutil
from pathlib import Path

from tfx.v1.types.standard_artifacts import (
    Examples,
    Model,
    ModelBlessing,
    ModelEvaluation,
    ModelRun,
    PushedModel,
)

from histoline.components.artifacts import (
    DEVICES,
    DriftArtifact,
    GalleryArtifact,
    InventoryArtifact,
    load,
    load_if_saved,
)
from histoline.components.model_run import load_training
from histoline.components.private_tfx import saved_model_in
from histoline.components.step import InputArtifact, Parameter, step
from histoline.components.tracking import Tracking
from histoline.datasets.bags import as_scored
from histoline.datasets.inventory import Inventory
from histoline.evaluation.drift import Drift
from histoline.evaluation.gap import Gap
from histoline.evaluation.report.gallery import Gallery
from histoline.evaluation.report.metrics import REPORT_FILE, read_timings
from histoline.evaluation.report.page import render_page
from histoline.evaluation.report.run_record import RunRecord
from histoline.evaluation.report.summary import Origin, summarise
from histoline.evaluation.results import Evaluation
from histoline.evaluation.verdict import Verdict
from histoline.model.export.info import ModelInfo
from histoline.model.training_record import LOGS_FOLDER


@step()
def Reporter(
    inventory: InputArtifact[InventoryArtifact],
    features: InputArtifact[Examples],
    model: InputArtifact[Model],
    model_run: InputArtifact[ModelRun],
    evaluation: InputArtifact[ModelEvaluation],
    blessing: InputArtifact[ModelBlessing],
    pushed_model: InputArtifact[PushedModel],
    gallery: InputArtifact[GalleryArtifact],
    drift: InputArtifact[DriftArtifact],
    run_dir: Parameter[str],
    tracking: Parameter[str],
    origin: Parameter[str] = "{}",
) -> None:
    folder = Path(run_dir)
    folder.mkdir(parents=True, exist_ok=True)
    explained = load(Gallery, gallery)
    table, results = load(Inventory, inventory), load(Evaluation, evaluation)
    verdict, given = load(Verdict, blessing), Origin.model_validate_json(origin)
    training, gap = load_training(model_run), load_if_saved(Gap, evaluation)
    training.features_device = features.get_string_custom_property(DEVICES) or None
    record = RunRecord(
        run_id=folder.name,
        inventory=table,
        evaluation=results,
        verdict=verdict,
        summary=summarise(as_scored(table), results, verdict, given, folder, gap),
        drift=load(Drift, drift),
        faithfulness=explained.faithfulness,
        model=ModelInfo.read(saved_model_in(model)),
        training=training,
        version=pushed_model.get_string_custom_property("pushed_version") or None,
        pushed=bool(pushed_model.get_int_custom_property("pushed")),
        timings=read_timings(folder),
    )
    record.write(folder)
    if record.training.histories:
        shutil.copytree(Path(model_run.uri, LOGS_FOLDER), folder / LOGS_FOLDER, dirs_exist_ok=True)
    page = render_page(record, explained)
    (report := folder / REPORT_FILE).write_text(page, encoding="utf-8")
    tracker = Tracking.model_validate_json(tracking)
    tracker.track(folder, record.metrics(), saved_model_in(model), report)
