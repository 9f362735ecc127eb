"""What each setting needs, of the others, to have any effect."""

from collections.abc import Callable
from operator import attrgetter

from histoline.model.backbones.naming import HUB_NAME, member_name
from histoline.model.backbones.registry import BACKBONES, backbone_named
from histoline.model.heads.kinds import HEADS, NEURAL_HEADS
from histoline.settings.members import EVERY_MEMBER
from histoline.settings.sections import Sections

# Says when a setting does nothing, and what would give it effect. None where it has effect.
type Need = Callable[[Sections], str | None]

UNFREEZE = "training.unfreeze (a number of layers, or all)"


def _needs(is_met: Callable[[Sections], object], otherwise: str) -> Need:
    return lambda settings: None if is_met(settings) else otherwise


def _draws_at_random(settings: Sections) -> bool:
    starts = map(settings.model.weights_of, settings.model.members)
    return HEADS[settings.head].is_random or settings.trains_on_images or "random" in starts


def _has_own_head(settings: Sections) -> bool:
    is_replaced = settings.trains_on_images and not settings.keeps_trained_head
    return is_replaced or settings.model.head == "trained"


def _downloads(settings: Sections) -> bool:
    named = [name for name in settings.model.members if name in BACKBONES or HUB_NAME.match(name)]
    return any(settings.model.weights_of(name) in ("pretrained", "keras") for name in named)


def _known_to_beam(settings: Sections) -> str | None:
    unknown = settings.beam.discarded()
    return f"with {', '.join(unknown)}: Beam has no such option" if unknown else None


EPOCHS = _needs(
    lambda s: s.trains_on_images or s.head in NEURAL_HEADS,
    f"with frozen members and a head that is fitted without epochs. Set {UNFREEZE}, or "
    f"model.head to one of {', '.join(NEURAL_HEADS)}",
)
ON_IMAGES = _needs(lambda s: s.trains_on_images, f"with frozen members. Set {UNFREEZE}")
UNFROZEN = _needs(lambda s: s.training.unfreeze, f"with frozen members. Set {UNFREEZE}")
PRETRAINED = _needs(
    lambda s: s.has_frozen_start, "from random weights. Set model.weights=pretrained"
)
FROZEN = _needs(
    lambda s: not s.training.unfreeze, "with members that are trained. Set training.unfreeze=0"
)
SEVERAL = _needs(
    lambda s: len(s.model.members) > 1,
    "with one member. Leave it out, or name more in model.members",
)
SIZED_BY_DATA = _needs(
    lambda s: s.model.input == "data", "with model.input=native. Set model.input=data"
)
UNDER_MAX_SIDE = _needs(
    lambda s: s.model.min_side <= s.model.max_side, "above model.max_side. Raise that too"
)
BOTTLENECKS = _needs(
    lambda s: any(backbone_named(name).bottlenecks for name in s.model.members),
    "with these members. Add one of b0 to b7, or mobilenet_v2, to model.members",
)
DOWNLOADS = _needs(
    _downloads, "where no member has pretrained weights to fetch. Set model.weights=pretrained"
)
LINEAR = _needs(lambda s: s.head == "linear", "with this head. Set model.head=linear")
UNDECIDED = _needs(
    lambda s: not (s.decision.goal and s.model.refit),
    "with an operating point, which is set on images that the head must not be fitted on",
)
RANDOM = _needs(
    _draws_at_random,
    "where training draws nothing at random. For another split, set split.seed. It acts with "
    "training.unfreeze, random weights, and a model.head that is neural, random_forest or lightgbm",
)
OWN_HEAD = _needs(
    _has_own_head,
    "where model.head names the only head. Set model.head=trained, or train members under "
    "another head, with training.unfreeze and training.mode=separate",
)
TIME_TO_STALL = _needs(
    lambda s: (s.training.patience or 0) < s.training.epochs,
    "unless it is under training.epochs. Raise that, or set null never to stop early",
)
AUGMENTED = _needs(
    lambda s: s.augmentation.mode != "none", "without augmentation.mode: static or on_the_fly"
)
STATIC = _needs(lambda s: s.augmentation.count, "without augmentation.mode=static")
CROPS = _needs(
    lambda s: s.can_crop,
    "without augmentation.mode=on_the_fly, model.input=data, and built-in members alone",
)
GPUS = _needs(lambda s: s.kubeflow.gpus, "with kubeflow.gpus=0. Set that to 1 or more")


def _each(section: str, names: str, *needs: Need) -> dict[str, tuple[Need, ...]]:
    return {f"{section}.{name}": needs for name in names.split()}


# Whether `task`, `data` and `split` have effect depends on the data, and is checked against it.
NEEDS = {
    **_each("model", "members depth stages input views stain weights head"),
    **_each("model", "pooling", BOTTLENECKS),
    **_each("model", "min_side", SIZED_BY_DATA, UNDER_MAX_SIDE),
    **_each("model", "max_side scale", SIZED_BY_DATA),
    **_each("model", "feature_precision", FROZEN),
    **_each("model", "weights_dir", DOWNLOADS),
    **_each("model", "invariance", LINEAR),
    **_each("model", "refit", LINEAR, UNDECIDED),
    **_each("model", "fast_agreement", SEVERAL),
    **_each("training", "unfreeze"),
    **_each("training", "seed", RANDOM),
    **_each("training", "mode", ON_IMAGES, SEVERAL),
    **_each("training", "head", OWN_HEAD),
    **_each("training", "batch_norm", UNFROZEN),
    **_each("training", "precision", ON_IMAGES),
    **_each("training", "epochs batch_size learning_rate schedule l2", EPOCHS),
    **_each("training", "warmup averaging keep", EPOCHS),
    **_each("training", "fall_back", UNFROZEN, PRETRAINED),
    **_each("training", "patience", EPOCHS, TIME_TO_STALL),
    **_each("augmentation", "mode"),
    **_each("augmentation", "copies", STATIC),
    **_each("augmentation", "crop", CROPS),
    **_each("augmentation", "seed flips rotation shear shift zoom", AUGMENTED),
    **_each("augmentation", "brightness stain colour focus", AUGMENTED),
    **_each("decision", "sensitivity specificity"),
    **_each("evaluation", "slices chosen_on"),
    **_each("gate", "min_balanced_accuracy min_recall slice_floors"),
    # These wait for a served model, so that one command suits a first run and every later one.
    **_each("gate", "max_drop min_slice_size accept_new_classes accept_withdrawn"),
    **_each("serving", "name root"),
    **_each("tracking", "mlflow report"),
    **_each("beam", "args", _known_to_beam),
    **_each("dask", "scheduler"),
    **_each("kubeflow", "image image_pull_secrets service_account cpus memory step_memory"),
    **_each("kubeflow", "gpus volumes secrets secret_env"),
    **_each("kubeflow", "gpu_image gpu_resource", GPUS),
}
# These values turn something off, and get their way where it is off already.
OFF = {
    "model.pooling": "mean",
    "model.scale": 1,
    "model.feature_precision": "float32",
    "model.fast_agreement": 1,
    "model.invariance": 0,
    "model.weights_dir": None,
    "training.fall_back": False,
    "augmentation.crop": None,
    "kubeflow.gpu_image": None,
}


def why_idle(key: str, settings: Sections) -> str | None:
    """None where the setting has effect."""
    if key.startswith("model.weights."):
        reason = _unused_weights(key.removeprefix("model.weights."), settings)
    elif key == "model.weights" and list(settings.model.weights) == [EVERY_MEMBER]:
        reason = _unused_weights(EVERY_MEMBER, settings)
    else:
        reason = next(filter(None, (need(settings) for need in NEEDS.get(key, ()))), None)
    return reason and f"{key} does nothing {reason}"


def is_turned_off(key: str, settings: Sections) -> bool:
    return key in OFF and attrgetter(key)(settings) == OFF[key]


def _unused_weights(entry: str, settings: Sections) -> str | None:
    members, weights = settings.model.members, settings.model.weights
    if entry != EVERY_MEMBER:
        is_member = member_name(entry) in members
        return None if is_member else f"unless it is in model.members ({', '.join(members)})"
    if any(name in BACKBONES and name not in weights for name in members):
        return None
    return (
        "where every member is a plug-in or a transformer, or has its own. Set model.weights.MEMBER"
    )
