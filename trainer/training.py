"""From a recipe and two splits to a trained model. The pipeline and sweeps both come here."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import softmax

from histoline.model.ensemble import Ensemble
from histoline.model.heads.dense import Floats
from histoline.model.heads.kinds import HEADS, NEURAL_HEADS
from histoline.model.stages import Head
from histoline.model.training_record import History, TrainingRecord, Tuning
from histoline.settings.recipe import Recipe
from histoline.trainer.attention.bags import Bagging
from histoline.trainer.attention.fitting import Diagnoser, fit_diagnoser
from histoline.trainer.data import TrainingData, standard_for
from histoline.trainer.heads.neural import calibrated, fit_neural
from histoline.trainer.heads.ridge import fit_ridge, refit_ridge
from histoline.trainer.heads.search import Fitted, Problem, logits_of, score
from histoline.trainer.invariance import measure_nuisances
from histoline.trainer.tuning.members import tune_members


@dataclass(frozen=True)
class Trained:
    ensemble: Ensemble
    head: Head
    head_kind: str
    record: TrainingRecord
    nuisances: Floats | None = None
    diagnoser: Diagnoser | None = None  # Where labels are diagnoses.


def train_model(recipe: Recipe, ensemble: Ensemble, data: TrainingData, logs: Path) -> Trained:
    """`data` holds the frozen members' features."""
    if data.bagging:
        return _train_on_bags(recipe, ensemble, data, data.bagging)
    HEADS[recipe.head].check_size(len(data.train.features.labels), ensemble.width)
    trained = _train(recipe, ensemble, data, logs)
    if not (recipe.has_frozen_start and recipe.training.fall_back):
        return trained
    start = _train(recipe.frozen(), ensemble, data, logs)
    tuning = Tuning(
        frozen=start.record.validation_balanced_accuracy,
        tuned=trained.record.validation_balanced_accuracy,
    )
    kept = trained if tuning.helped else start
    seconds = trained.record.seconds + start.record.seconds
    both = {"tuning": tuning, "histories": trained.record.histories, "seconds": seconds}
    return replace(kept, record=kept.record.model_copy(update=both))


def _train_on_bags(
    recipe: Recipe, ensemble: Ensemble, data: TrainingData, bagging: Bagging
) -> Trained:
    nuisances = measure_nuisances(ensemble, data, recipe.invariance) if recipe.invariance else None
    started, everything = time.monotonic(), data.train.features + data.validation.features
    standard = standard_for(ensemble, everything)
    found = fit_diagnoser(everything, bagging, data.groups, standard, nuisances, data.positive)
    validating = {bagging.names[path] for path in data.validation.features.paths}
    rows = [row for row, name in enumerate(found.names) if name in validating]
    logits = np.log(found.probabilities[rows].clip(1e-30))
    record = TrainingRecord(
        trials=found.trials,
        chosen=found.chosen,
        histories={},
        refitted=True,
        seconds=time.monotonic() - started,
        validation_probabilities={found.names[r]: found.probabilities[r].tolist() for r in rows},
        validation_balanced_accuracy=score({}, logits, found.labels[rows]).balanced_accuracy,
    )
    return Trained(ensemble, found.head, "attention", record, nuisances, found)


def _train(recipe: Recipe, ensemble: Ensemble, data: TrainingData, logs: Path) -> Trained:
    tuned = tune_members(recipe, ensemble, data, logs) if recipe.trains_on_images else {}
    histories = {name: each.history for name, each in tuned.items()}
    if tuned:
        ensemble = ensemble.of(*(member for each in tuned.values() for member in each.members))
        data = replace(data, validation=data.through(ensemble, data.validation))
    if tuned and not recipe.keeps_trained_head:
        data = replace(data, train=data.through(ensemble, data.train))
    if recipe.invariance:
        data = replace(data, nuisances=measure_nuisances(ensemble, data, recipe.invariance))

    started = time.monotonic() - sum(each.seconds for each in histories.values())
    validation = data.validation.features
    if recipe.keeps_trained_head:
        (only,) = tuned.values()
        fitted = calibrated(only.head, only.history, validation)
    else:
        fitted, own = _fit_head(recipe, data.problem(ensemble, recipe.training.seed), logs)
        histories |= own
    refits = recipe.model.refit and recipe.head == "linear"
    head = refit(ensemble, data, fitted) if refits else fitted.head

    logits = logits_of(fitted.head, validation)
    probabilities = softmax(logits, axis=1).tolist()
    record = TrainingRecord(
        trials=fitted.trials,
        chosen=fitted.chosen,
        histories=histories,
        refitted=refits,
        seconds=time.monotonic() - started,
        validation_probabilities=dict(zip(validation.paths, probabilities, strict=True)),
        validation_balanced_accuracy=score({}, logits, validation.labels).balanced_accuracy,
    )
    return Trained(ensemble, head, recipe.head, record, data.nuisances)


def _fit_head(recipe: Recipe, problem: Problem, logs: Path) -> tuple[Fitted, dict[str, History]]:
    if recipe.head == "linear":
        return fit_ridge(problem), {}
    if recipe.head in NEURAL_HEADS:
        fitted, history = fit_neural(problem, recipe.head, recipe.training, logs / "head")
        return fitted, {"head": history}
    from histoline.trainer.heads.stacks import fit_stack, tempered  # Slow to import.

    return tempered(fit_stack(problem, recipe.head), problem.validation), {}


def refit(ensemble: Ensemble, data: TrainingData, fitted: Fitted) -> Head:
    everything = data.train.features + data.validation.features
    standard = standard_for(ensemble, everything)
    return refit_ridge(everything, data.class_count, standard, fitted.chosen, data.nuisances)
