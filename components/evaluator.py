"""Evaluator and BaselineEvaluator: TFMA on the new model, and on the one now served."""

import json
from pathlib import Path

import apache_beam as beam
from tfx.types.standard_artifacts import Examples, Model, ModelEvaluation

from histoline.common import progress
from histoline.common.wording import counted
from histoline.components.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from histoline.components.artifacts import Findings, load, save, saved_model_in
from histoline.components.step import step
from histoline.datasets.inventory import Inventory, positive_class
from histoline.evaluation.analysis import analyse
from histoline.evaluation.baseline import (
    Baseline,
    rival_fingerprint,
    rival_of,
    unseen_test_images,
    withdrawn_from,
)
from histoline.evaluation.class_intervals import slice_intervals
from histoline.evaluation.slices import images_by_slice, slicings_for
from histoline.evaluation.uncertainty import patient_scores
from histoline.model.export.info import SEEN_FILE, ModelInfo


@step(use_beam=True)
def Evaluator(
    examples: InputArtifact[Examples],
    inventory: InputArtifact[Findings],
    model: InputArtifact[Model],
    evaluation: OutputArtifact[ModelEvaluation],
    positive: Parameter[str] = "",
    slice_columns: Parameter[str] = "[]",
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    table = load(Inventory, inventory)
    settled = positive_class(table.images, positive or None)
    slicings, test = slicings_for(json.loads(slice_columns), table.images), table.split("test")
    results = analyse(
        beam_pipeline, saved_model_in(model), examples, table, settled, slicings, evaluation.uri
    )
    slices = images_by_slice(test, slicings)
    results.intervals = slice_intervals(slices, results.probabilities, results.classes, settled)
    results.patients = patient_scores(test, results.probabilities, results.classes)
    save(results, evaluation)
    progress.summarise(f"{counted(len(test), 'test image')}, {counted(len(slices) - 1, 'slice')}")


@step(use_beam=True, watches=rival_fingerprint)
def BaselineEvaluator(
    examples: InputArtifact[Examples],
    inventory: InputArtifact[Findings],
    model: InputArtifact[Model],
    evaluation: OutputArtifact[ModelEvaluation],
    serving_dir: Parameter[str],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    """The baseline is what is being served, which need not be the latest model blessed."""
    table = load(Inventory, inventory)
    baseline = Baseline(withdrawn=withdrawn_from(saved_model_in(model), Path(serving_dir)))
    if rival := rival_of(saved_model_in(model), Path(serving_dir)):
        baseline.version, baseline.classes = rival.name, ModelInfo.read(rival).classes
        if baseline.classes == table.classes:
            results = analyse(beam_pipeline, rival, examples, table, None, [()], evaluation.uri)
            seen = set((rival / SEEN_FILE).read_text().split())
            unseen = unseen_test_images(table, seen, table.straddled_in(int(rival.name)))
            baseline.predicted = {image.path: results.predicted(image) for image in unseen}
    save(baseline, evaluation)
    progress.summarise(f"version {baseline.version}" if rival else "none to compare with")
