"""Finds the mistakes that paths and labels alone reveal, before anything heavy loads."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

from histoline.common.errors import InputError
from histoline.datasets.holding_out import choose, is_held
from histoline.datasets.inventory import SPLITS, Listing, Survey, positive_class, training_classes
from histoline.datasets.ledger import Ledger, open_ledger
from histoline.datasets.slides.effects import idle_for_slides
from histoline.datasets.sources import survey_images
from histoline.evaluation.classes import class_change
from histoline.evaluation.floors import slice_floors
from histoline.evaluation.slices import slicings_for
from histoline.pipeline.workspace import Workspace
from histoline.serving.versions import list_versions, served_classes, served_version
from histoline.settings.config import Config
from histoline.settings.diagnoses import IDLE, require_fit_for_diagnoses


def check_apart(out: Path, data: str, config: Config) -> None:
    for folder in filter(None, [data, config.data.test]):
        if out.is_relative_to(Path(folder).resolve()):
            raise InputError(
                "--out must be outside the data folder, where every subfolder is a class"
            )


def estimated_rows(config: Config, images: Sequence[Listing]) -> int:
    """The rows that the head will be fitted on."""
    train, validation, _ = config.split.fractions
    chosen = choose(config.split, images)
    shares = {None: train / (train + validation) if chosen else train, "train": 1}
    rows = sum(shares.get(image.split, 0) for image in images if not is_held(image, chosen))
    return int(rows * (1 + config.copies_for_head.count))


def survey_for(data: str, config: Config, workspace: Workspace | None) -> Survey:
    known = served_classes(workspace.serving(config.serving)) if workspace else []
    cache = workspace.downloads if workspace else None
    survey = survey_images(data, config.data, config.task, known, cache)
    refuse_given(idle_for_slides(survey, config.data), config)
    if survey.label_level == "group":
        require_fit_for_diagnoses(config)
        refuse_given(IDLE, config)
    return survey


def check_against_data(config: Config, images: Sequence[Listing]) -> Config:
    """Returns `config` with the positive class settled."""
    refuse_given(idle_for_layout(images) | _idle_for_split(config, images), config)
    choose(config.split, images)
    slicings_for(config.slice_columns, images)
    list(slice_floors(config.gate, images))
    positive = positive_class(images, config.data.positive_class or _finding(config, images))
    if config.decision.goal and positive is None:
        raise InputError(
            f"decision.{config.decision.goal[0]} is for two classes, with data.positive_class set"
        )
    settled = config.data.model_copy(update={"positive_class": positive})
    return config.model_copy(update={"data": settled})


def _finding(config: Config, images: Sequence[Listing]) -> str | None:
    """Of two classes, the one that is outlined, where the other is said to be the rest."""
    data, classes = config.data, {image.label for image in images}
    named = filter(None, [data.unoutlined, *data.whole_slide_labels])
    rest = {str(data.mapped(name)).casefold() for name in named}
    others = [name for name in classes if name.casefold() not in rest]
    return others[0] if len(classes) == 2 and len(others) == 1 else None


def idle_for_layout(images: Sequence[Listing]) -> dict[str, str]:
    """The settings that this data has no use for, and when they do nothing."""
    own = next(image for image in images if not image.is_external)
    idle = {}
    if not any(image.row for image in images):
        idle["data.columns"] = "without a manifest. Give that as the data"
    if own.row is not None:
        idle["data.folders"] = "with a manifest. Set data.columns, or give the folder"
    return idle


def _idle_for_split(config: Config, images: Sequence[Listing]) -> dict[str, str]:
    idle = {} if config.data.test else {"data.test_has_own_ids": "without data.test"}
    if {i.split for i in images}.union(["test"] * bool(config.split.hold_out)) == set(SPLITS):
        idle["split.fractions"] = idle["split.seed"] = (
            "where the data names all three splits. Set data.columns.split=null, or take the "
            "images out of their split folders"
        )
    return idle


def refuse_given(idle: dict[str, str], config: Config) -> None:
    if given := [
        f"{key} does nothing {why}" for key, why in idle.items() if _is_given(key, config)
    ]:
        raise InputError("\n".join(given))


def _is_given(key: str, config: Config) -> bool:
    """To take a setting back to its default is no mistake."""
    is_named = any(f"{given}.".startswith(f"{key}.") for given in config.given)
    return is_named and attrgetter(key)(config) != attrgetter(key)(Config())


def check_against_workspace(
    config: Config, images: Sequence[Listing], workspace: Workspace
) -> Ledger:
    serving_dir = workspace.serving(config.serving)
    file, has_pushed = workspace.ledger(config.serving.name), bool(list_versions(serving_dir))
    ledger = open_ledger(file, config.split, images, has_pushed)
    if (served := served_version(serving_dir)) and not config.gate.accept_new_classes:
        classes = training_classes(images)
        if change := class_change(served.name, served_classes(serving_dir), classes):
            raise InputError(change)
    return ledger
