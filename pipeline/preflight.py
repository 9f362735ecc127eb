"""Finds the mistakes that paths and labels alone reveal, before anything heavy loads."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path

from histoline.common.errors import InputError
from histoline.datasets.holding_out import choose, is_held
from histoline.datasets.inventory import SPLITS, Listing, Survey, positive_class, training_classes
from histoline.datasets.ledger import Ledger, open_ledger
from histoline.datasets.sources import survey_images
from histoline.evaluation.classes import class_change
from histoline.evaluation.floors import slice_floors
from histoline.evaluation.slices import slicings_for
from histoline.pipeline.workspace import Workspace
from histoline.serving.versions import list_versions, served_classes, served_version
from histoline.settings.config import Config


def check_apart(workspace: Workspace, data: str, config: Config) -> None:
    for folder in filter(None, [data, config.data.test]):
        if workspace.root.is_relative_to(Path(folder).resolve()):
            raise InputError(
                "--out must be outside the data folder, where every subfolder is a class"
            )


def estimated_rows(config: Config, images: Sequence[Listing]) -> int:
    """The rows that the head will be fitted on."""
    train, validation, _ = config.split.fractions
    chosen = choose(config.split.hold_out, images)
    shares = {None: train / (train + validation) if chosen else train, "train": 1}
    rows = sum(shares.get(image.split, 0) for image in images if not is_held(image, chosen))
    return int(rows * (1 + config.copies_for_head.count))


def survey_for(data: str, config: Config, workspace: Workspace | None) -> Survey:
    known = served_classes(workspace.serving(config.serving)) if workspace else []
    return survey_images(data, config.data, config.task, known)


def check_against_data(config: Config, images: Sequence[Listing]) -> Config:
    """Returns `config` with the positive class settled."""
    if idle := [why for key, why in _idle(config, images) if _is_given(key, config)]:
        raise InputError("\n".join(idle))
    choose(config.split.hold_out, images)
    slicings_for(config.slice_columns, images)
    list(slice_floors(config.gate, images))
    positive = positive_class(images, config.data.positive_class)
    settled = config.data.model_copy(update={"positive_class": positive})
    return config.model_copy(update={"data": settled})


def _idle(config: Config, images: Sequence[Listing]) -> Iterator[tuple[str, str]]:
    """The settings that this data has no use for."""
    own = next(image for image in images if not image.is_external)
    is_drawn = {i.split for i in images}.union(["test"] * bool(config.split.hold_out)) != set(
        SPLITS
    )
    all_given = "where the data names all three splits. Set data.columns.split=null, or take the "
    all_given += "images out of their split folders"
    needs = {
        "data.columns": (any(i.row for i in images), "without a manifest. Give that as the data"),
        "data.folders": (own.row is None, "with a manifest. Set data.columns, or give the folder"),
        "data.test_has_own_ids": (config.data.test, "without data.test"),
        "split.fractions": (is_drawn, all_given),
        "split.seed": (is_drawn, all_given),
    }
    return ((key, f"{key} does nothing {why}") for key, (met, why) in needs.items() if not met)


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
