"""Evaluator and BaselineEvaluator: TFMA on the new model, and on the one now served."""

import functools
import json
import shutil
from pathlib import Path

from tfx.v1.types.standard_artifacts import Examples, Model, ModelEvaluation, ModelRun

from histoline.common import progress
from histoline.common.wording import counted
from histoline.components.artifacts import BaselineArtifact, InventoryArtifact, load, save
from histoline.components.model_run import load_training
from histoline.components.private_tfx import Execution, saved_model_in
from histoline.components.spreading import spread_for
from histoline.components.step import BeamPipeline, InputArtifact, OutputArtifact, Parameter, step
from histoline.datasets.bags import as_scored
from histoline.datasets.inventory import Inventory, positive_class
from histoline.evaluation.analysis import analyse, score_baseline
from histoline.evaluation.baseline import SERVED_STATISTICS, Baseline
from histoline.evaluation.gap import measure_gap
from histoline.evaluation.slices import slicings_for
from histoline.model.export.info import STATISTICS_FILE, ModelInfo
from histoline.serving.places import info_of, place_of, shared_through
from histoline.serving.pushing import rival_of, withdrawn_from
from histoline.serving.scoring import score_test_split


@step(use_beam=True)
def SlicedEvaluator(
    examples: InputArtifact[Examples],
    inventory: InputArtifact[InventoryArtifact],
    model: InputArtifact[Model],
    model_run: InputArtifact[ModelRun],
    evaluation: OutputArtifact[ModelEvaluation],
    positive: Parameter[str] = "",
    slice_columns: Parameter[str] = "[]",
    dask_scheduler: Parameter[str] = "",
    beam_pipeline: BeamPipeline = None,
) -> None:
    scored = as_scored(table := load(Inventory, inventory))
    settled = positive_class(table.images, positive or None)
    slicings, test = slicings_for(json.loads(slice_columns), table.images), scored.split("test")
    spread = spread_for(beam_pipeline, dask_scheduler, evaluation.uri)
    scorer = functools.partial(score_test_split, spread, examples.uri)
    results = analyse(
        beam_pipeline, saved_model_in(model), scorer, table, settled, slicings, evaluation.uri
    )
    info = ModelInfo.read(saved_model_in(model))
    save(results.with_uncertainty(test).with_patients(test, info), evaluation)
    if gap := measure_gap(scored, results, load_training(model_run).validation_probabilities):
        save(gap, evaluation)
    slices = counted(len(results.slices) - 1, "slice")
    progress.summarise(f"{counted(len(test), f'test {results.unit}')}, {slices}")


def rival_fingerprint(execution: Execution) -> str:
    (model,) = execution.input_dict["model"]
    candidate, base = saved_model_in(model), place_of(execution.exec_properties["serving_dir"])
    rival, withdrawn = rival_of(candidate, base), withdrawn_from(candidate, base)
    return (f"{rival.name} {info_of(rival).model_id}" if rival else "") + (withdrawn or "")


@step(use_beam=True, watches=rival_fingerprint)
def BaselineEvaluator(
    examples: InputArtifact[Examples],
    inventory: InputArtifact[InventoryArtifact],
    model: InputArtifact[Model],
    evaluation: OutputArtifact[ModelEvaluation],
    baseline: OutputArtifact[BaselineArtifact],
    serving_dir: Parameter[str],
    dask_scheduler: Parameter[str] = "",
    beam_pipeline: BeamPipeline = None,
) -> None:
    """The baseline is what is being served, which need not be the latest model blessed."""
    candidate, base, found = saved_model_in(model), place_of(serving_dir), Baseline()
    if rival := rival_of(candidate, base):
        table = load(Inventory, inventory)
        spread = spread_for(beam_pipeline, dask_scheduler, evaluation.uri)
        scorer = functools.partial(score_test_split, spread, examples.uri)
        with shared_through(rival, Path(baseline.uri), always=bool(dask_scheduler)) as served:
            found = score_baseline(beam_pipeline, served, scorer, table, evaluation.uri)
            if (served / STATISTICS_FILE).exists():
                shutil.copyfile(served / STATISTICS_FILE, Path(baseline.uri, SERVED_STATISTICS))
    found.withdrawn = withdrawn_from(candidate, base)
    save(found, baseline)
    progress.summarise(f"version {found.version}" if rival else "none to compare with")
