"""The Trainer's entry point: trains by the recipe, and exports the whole model."""

import functools
import hashlib
import pickle
from pathlib import Path

from tfx.components.trainer.fn_args_utils import FnArgs

from histoline.common import progress
from histoline.datasets.samples import read_samples
from histoline.model.export.info import ModelInfo
from histoline.model.export.saving import export
from histoline.model.forward import Forward
from histoline.model.training_record import LOGS_FOLDER, RECORD_FILE
from histoline.settings.recipe import ModelSettings, Recipe
from histoline.trainer.cache import Cache
from histoline.trainer.cascade import fit_cascade
from histoline.trainer.data import Split, TrainingData, standard_for
from histoline.trainer.feature_records import read_features
from histoline.trainer.out_of_fold import out_of_fold
from histoline.trainer.plan import TrainingPlan
from histoline.trainer.profiling import fit_borders, fit_profile
from histoline.trainer.training import Trained, train_model


def run_fn(arguments: FnArgs) -> None:
    plan, custom = TrainingPlan.model_validate(arguments.hyperparameters), arguments.custom_config
    recipe, run_dir = Recipe.model_validate(custom["recipe"]), Path(arguments.model_run_dir)
    train, validation = (
        Split(functools.partial(read_samples, plan.image_files[name]), read_features(files))
        for name, files in [("train", arguments.train_files), ("validation", arguments.eval_files)]
    )
    cache = Cache(Path(custom["cache"]))
    data = TrainingData(len(plan.classes), train, validation, cache, plan.groups)
    trained = train_model(recipe, plan.ensemble, data, run_dir / LOGS_FOLDER)
    everything = train.features + validation.features
    standard = standard_for(plan.ensemble, everything)
    trained.record.out_of_fold = out_of_fold(everything, standard, len(plan.classes), plan.groups)
    (run_dir / RECORD_FILE).write_text(trained.record.model_dump_json())
    forward, final = Forward(trained.ensemble, trained.head), data.as_seen_by(trained.ensemble)
    forward = forward.with_borders(fit_borders(forward, trained.ensemble, final))
    profile = fit_profile(forward, trained.ensemble, final, plan.sides)
    cascade, early_exit = fit_cascade(trained, final, recipe.model.fast_agreement)
    info = describe(plan, trained, (profile, cascade), recipe.head, custom["code"]).model_copy(
        update={"training_id": training_id(plan, recipe, data), "early_exit": early_exit}
    )
    export(forward, profile, cascade, info, everything.digests, Path(arguments.serving_model_dir))
    accuracy = trained.record.validation_balanced_accuracy
    progress.summarise(f"{info.head} head, {accuracy:.1%} balanced accuracy in validation")


def describe(
    plan: TrainingPlan, trained: Trained, fitted: object, head: str, code_digest: str
) -> ModelInfo:
    """`fitted` is all else that the answers depend on."""
    ensemble = trained.ensemble
    facts = plan.model_dump(exclude={"ensemble", "image_files", "sides", "groups"})
    identity = repr((facts, ensemble.fingerprint(), code_digest)).encode()
    return ModelInfo(
        model_id=hashlib.sha256(identity + pickle.dumps((trained.head, fitted))).hexdigest()[:16],
        members=[member.name for member in ensemble.members],
        member_sizes=[member.size for member in ensemble.members],
        weights=[member.weights.origin for member in ensemble.members],
        stages=list(ensemble.widths()),
        input_size=max(ensemble.sizes, key=lambda size: size.pixels),
        head=head,
        stain=ensemble.stain,
        views=ensemble.views,
        multiply_adds=ensemble.multiply_adds(),
        fine_tuned=ensemble.is_tuned,
        **facts,
    )


def training_id(plan: TrainingPlan, recipe: Recipe, data: TrainingData) -> str:
    """Unlike the model's id, it outlasts an upgrade, and a GPU's different rounding."""
    splits = [
        sorted(zip(each.features.digests, each.features.labels.tolist(), strict=True))
        for each in (data.train, data.validation)
    ]
    # These two make the same model quicker, and must not get it past a rollback.
    usual = ModelSettings().model_dump(include={"fast_agreement", "feature_precision"})
    recipe = recipe.model_copy(update={"model": recipe.model.model_copy(update=usual)})
    settings = recipe.model_dump_json(exclude_defaults=True)
    everything = repr((splits, plan.classes, settings, plan.ensemble.fingerprint(lasting=True)))
    return hashlib.sha256(everything.encode()).hexdigest()[:16]
