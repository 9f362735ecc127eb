"""Finds the mistakes that need no images: weights, plug-ins and too much data."""

from pathlib import Path

from histoline.common.errors import InputError, noting
from histoline.model.backbones.naming import is_transformer
from histoline.model.backbones.registry import BACKBONES
from histoline.model.backbones.vit.description import checked_config, describe
from histoline.model.backbones.vit.fetching import source_of
from histoline.model.backbones.weights import find_weights
from histoline.model.export.info import Size
from histoline.model.heads.kinds import HEADS
from histoline.settings.config import Config

# Fewer rows are within every head's limit at any usual width, so the members need not be built.
FEW_ROWS = 5000


def with_commits(config: Config) -> Config:
    """Pins each member from Hugging Face, so that all steps, and any repeat, get the same files."""
    model = config.model
    members = tuple(_pinned(name, model.weights_dir) for name in model.members)
    return config.model_copy(update={"model": model.model_copy(update={"members": members})})


def _pinned(name: str, folder: Path | None) -> str:
    """It refuses what it can without a download of weights."""
    if not is_transformer(name):
        return name
    source = source_of(name, folder)
    (checked_config if source.repository else describe)(source)
    return source.pinned or name


def check_members(config: Config, rows: int) -> None:
    from histoline.model.ensemble import make_room_for
    from histoline.trainer.plan import plan_ensemble
    from histoline.trainer.tuning import devices

    devices.strategy()
    ensemble = plan_ensemble(config.model, config.training.seed, Size(height=224, width=224))
    make_room_for(ensemble)
    # Only building shows whether a file fits, or whether Keras's download works.
    if rows > FEW_ROWS or any(m.weights.origin in ("file", "keras") for m in ensemble.members):
        HEADS[config.head].check_size(rows, ensemble.width)


def check_weight_files(*configs: Config) -> None:
    """Each once. Downloads no weights, and loads TensorFlow only to try a user's own file."""
    choices = dict.fromkeys(
        (name, config.model.weights_of(name), config.model.weights_dir)
        for config in configs
        for name in config.model.members
        if name in BACKBONES or is_transformer(name)
    )
    problems: list[str] = []
    for name, choice, folder in choices:
        with noting(problems):
            if is_transformer(name):
                _pinned(name, folder)
            else:
                _check_file(name, choice, folder)
    if problems:
        raise InputError("\n".join(problems))


def _check_file(name: str, choice: str, folder: Path | None) -> None:
    if choice == "pretrained" and folder is None:
        return
    backbone = BACKBONES[name]
    if (weights := find_weights(backbone, choice, folder, seed=0)).origin == "file":
        from histoline.model.backbones.building import build_backbone

        build_backbone(backbone, weights, backbone.native_side, backbone.native_side)
