"""Reads what the Trainer leaves beside its model."""

from pathlib import Path

from tfx.v1.types.standard_artifacts import ModelRun

from histoline.model.training_record import RECORD_FILE, TrainingRecord


def load_training(model_run: ModelRun) -> TrainingRecord:
    return TrainingRecord.model_validate_json(Path(model_run.uri, RECORD_FILE).read_bytes())
