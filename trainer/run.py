"""The Trainer's entry point: trains by the recipe, and exports the whole model."""

import functools
import glob
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from histoline.common import progress
from histoline.common.digests import short_digest
from histoline.datasets.samples import read_samples
from histoline.model.aggregator import Aggregator
from histoline.model.decision import OperatingPoint
from histoline.model.export.info import ModelInfo
from histoline.model.export.saving import export
from histoline.model.forward import Forward
from histoline.model.hardware import device_name
from histoline.model.heads.dense import Floats
from histoline.model.training_record import LOGS_FOLDER, RECORD_FILE
from histoline.settings.evaluation import DecisionSettings
from histoline.settings.identity import identity_of
from histoline.settings.recipe import Recipe
from histoline.trainer.aggregator import fit_aggregator
from histoline.trainer.cascade import fit_cascade
from histoline.trainer.data import SplitData, TrainingData, standard_for
from histoline.trainer.feature_records import FEATURE_SHARDS, read_features
from histoline.trainer.features import Labels
from histoline.trainer.operating_point import fit_point
from histoline.trainer.out_of_fold import out_of_fold
from histoline.trainer.plan import TrainingPlan
from histoline.trainer.profiling import fit_borders, fit_profile
from histoline.trainer.shift_sample import fit_shift
from histoline.trainer.slide_rule import fit_slide_rule
from histoline.trainer.training import Trained, train_model


def run_fn(arguments: Any) -> None:
    """Takes TFX's FnArgs, whose files are of both the images and their features."""
    plan, custom = TrainingPlan.model_validate(arguments.hyperparameters), arguments.custom_config
    splits = map(_split_in, (arguments.train_files, arguments.eval_files))
    data = TrainingData.of(plan, splits, Path(custom["cache"]), custom["positive"])
    folders = Path(arguments.model_run_dir), Path(arguments.serving_model_dir)
    recipe, decision = (
        Recipe.model_validate(custom["recipe"]),
        DecisionSettings(**custom["decision"]),
    )
    train_and_export(recipe, decision, custom["positive"], plan, data, *folders)


def _split_in(patterns: list[str]) -> SplitData:
    files = sorted(file for pattern in patterns for file in glob.glob(pattern))
    features = [file for file in files if Path(file).name.startswith(FEATURE_SHARDS)]
    images = sorted(set(files) - set(features))
    return SplitData(functools.partial(read_samples, images), read_features(features))


def train_and_export(
    recipe: Recipe,
    decision: DecisionSettings,
    positive: str | None,
    plan: TrainingPlan,
    data: TrainingData,
    run_dir: Path,
    saved_model: Path,
) -> None:
    goal = decision.goal and (positive, decision.goal)
    asked, point = recipe, None
    if goal:  # A refit would move the probabilities that the threshold is set on.
        recipe = recipe.model_copy(
            update={"model": recipe.model.model_copy(update={"refit": False})}
        )
    trained = train_model(recipe, plan.ensemble, data, run_dir / LOGS_FOLDER)
    has_fallen_back = trained.record.tuning and not trained.record.tuning.helped
    identity = training_id(plan, asked.frozen() if has_fallen_back else asked, data, goal)
    if goal and positive:
        point = fit_point(decision, plan.classes, positive, *_validated(trained, data))
        trained.record.validation_balanced_accuracy = (
            point.validation_sensitivity + point.validation_specificity
        ) / 2
    everything = data.train.features + data.validation.features
    diagnoser, record = trained.diagnoser, trained.record
    record.device = device_name()
    if not diagnoser:
        standard = standard_for(plan.ensemble, everything)
        record.out_of_fold = out_of_fold(everything, standard, len(plan.classes), plan.groups)
    (run_dir / RECORD_FILE).write_text(record.model_dump_json())
    forward, final = Forward(trained.ensemble, trained.head), data.as_seen_by(trained.ensemble)
    forward = forward.with_borders(fit_borders(forward, trained.ensemble, final))
    telling = diagnoser.telling(data.train.features) if diagnoser else None
    profile = fit_profile(forward, trained.ensemble, final, plan.sides, telling)
    # One tile can decide a bag, so no tile is left to a weaker head.
    agreement = 1 if diagnoser else recipe.model.fast_agreement
    cascade, early_exit = fit_cascade(trained, final, agreement, point)
    # `fast` has the features of one member alone, and must give the same offsets.
    columns = cascade.columns if cascade else slice(None)
    offsetting, reference = fit_shift(trained.ensemble, final, columns)
    profile = replace(profile, offsetting=offsetting)
    info = describe(
        plan,
        trained,
        head=trained.head_kind,
        training_id=identity,
        early_exit=early_exit,
        operating_point=point,
        aggregator=_aggregator(plan, data, record.validation_probabilities, point),
        reference=reference,
    )
    attention = diagnoser.attention if diagnoser else None
    seen = [*everything.digests, *plan.slides]
    export(forward, profile, cascade, info, seen, saved_model, attention)
    accuracy = record.validation_balanced_accuracy
    progress.summarise(f"{info.head} head, {accuracy:.1%} balanced accuracy in validation")


def _aggregator(
    plan: TrainingPlan,
    data: TrainingData,
    validated: dict[str, list[float]],
    point: OperatingPoint | None,
) -> Aggregator:
    if plan.bagging:
        return Aggregator(positive_index=data.positive, by_attention=True)
    if plan.outlined and data.positive is not None:
        return fit_slide_rule(plan.outlined, validated, plan.classes, data.positive)
    if any(slide.unoutlined for slide in plan.outlined):
        # A mean over a whole slide would take in tissue that nothing was learnt or checked on.
        return Aggregator(is_meaningful=False)
    return fit_aggregator(data, validated, data.positive, point)


def _validated(trained: Trained, data: TrainingData) -> tuple[Floats, Labels, str | None]:
    """Probabilities from a head that was not fitted on their images or bags, and the labels."""
    if trained.diagnoser and data.bagging:
        return trained.diagnoser.probabilities, trained.diagnoser.labels, data.bagging.unit
    held, by_path = data.validation.features, trained.record.validation_probabilities
    return np.array([by_path[path] for path in held.paths]), held.labels, None


def describe(plan: TrainingPlan, trained: Trained, **others: Any) -> ModelInfo:
    ensemble = trained.ensemble
    return ModelInfo(
        model_id="",  # The export settles it.
        members=[member.name for member in ensemble.members],
        member_sizes=[member.size for member in ensemble.members],
        member_depths={m.name: m.depth for m in ensemble.members if m.depth and m.is_cut},
        weights=[member.weights.origin for member in ensemble.members],
        stages=list(ensemble.widths()),
        input_size=max(ensemble.sizes, key=lambda size: size.pixels),
        stain=ensemble.stain,
        views=ensemble.views,
        multiply_adds=ensemble.multiply_adds(),
        fine_tuned=ensemble.is_tuned,
        **others,
        **plan.model_dump(exclude={"ensemble", "sides", "groups", "slides", "bagging", "outlined"}),
    )


def training_id(plan: TrainingPlan, recipe: Recipe, data: TrainingData, goal: object = None) -> str:
    """Unlike the model's id, it outlasts a change of the export, and a GPU's own rounding."""
    splits = [
        sorted(zip(each.features.digests, each.features.labels.tolist(), strict=True))
        for each in (data.train, data.validation)
    ]
    # These two make the same model quicker, and must not get it past a rollback.
    for_speed = "model.fast_agreement", "model.feature_precision"
    # The first release had no invariance, fall-back or goal, and its models keep their ids.
    settings = identity_of(recipe, {*for_speed, "model.invariance", "training.fall_back"})
    settings += f"{recipe.invariance or ''}{goal or ''}"
    if bagging := plan.bagging:
        tiles = data.train.features + data.validation.features
        named = zip(tiles.digests, map(bagging.verdicts.get, tiles.paths), strict=True)
        verdicts = sorted(pair for pair in named if pair[1] is not None)
        settings += f"by {bagging.unit} {data.positive} {verdicts}"
    everything = repr((splits, plan.classes, settings, plan.ensemble.fingerprint()))
    return short_digest(everything)
