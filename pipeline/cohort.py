"""Reads a labelled cohort for a finished model to be scored on."""

from dataclasses import dataclass, replace
from pathlib import Path

from histoline.common.bucket_cache import CACHE_NAME
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.common.spreading.landmarks import landmarks
from histoline.common.spreading.on_dask import OnDask
from histoline.common.spreading.seam import Spread, in_turn
from histoline.common.wording import counted
from histoline.datasets.bags import require_bags
from histoline.datasets.ingestion import require_readable
from histoline.datasets.inspection import inspect_all
from histoline.datasets.inventory import Inventory, Survey, positive_class
from histoline.datasets.sifting import sift
from histoline.datasets.slides.effects import idle_for_slides
from histoline.datasets.slides.rows import has_slides
from histoline.datasets.slides.tiling import cut_slides
from histoline.datasets.sources import survey_cohort
from histoline.evaluation.cohort.overlap import Overlap, without_seen
from histoline.evaluation.cohort.record import Lineage
from histoline.evaluation.diagnoses import no_diagnoses
from histoline.evaluation.slices import Slicing, slicings_for
from histoline.model.export.info import ModelInfo
from histoline.pipeline.model_history import History
from histoline.pipeline.preflight import idle_for_layout, refuse_given
from histoline.settings.config import Config
from histoline.settings.data import DataSettings


@dataclass(frozen=True)
class Cohort:
    inventory: Inventory
    overlap: Overlap
    lineage: Lineage
    positive: str | None
    slicings: list[Slicing]
    spread: Spread  # Where the work on its images is done.


def read_cohort(
    data: str, config: Config, history: History, display: Display, tiles: Path
) -> Cohort:
    """`tiles` is a folder for the tiles of any slides, and for copies of a bucket's images."""
    classes, lineage = history.info.classes, history.lineage
    survey, settings = _survey(data, config, history.info, tiles / CACHE_NAME)
    spread = _spread(survey, config, tiles)
    if has_slides(survey.images):
        with display.step("Tiling") as line:
            survey = cut_slides(survey, settings, tiles, spread)
            line.summary = counted(len(survey.slides), "slide")
    point = history.info.operating_point
    named = config.data.positive_class or (
        point.positive_class if point else lineage.positive_class
    )
    positive = positive_class(survey.images, named, classes)
    slicings = slicings_for(config.slice_columns, survey.images)
    with display.step("Decoding") as line:
        results = inspect_all(survey.images, spread)
        if not config.data.skip_unreadable:
            require_readable(results)
        # As if by image: with no training split to leak into, an unknown patient does no harm.
        inventory, overlap = without_seen(sift(results, "image", survey), history.known)
        left_out = f", {len(inventory.left_out):,} left out" * bool(inventory.left_out)
        line.summary = counted(len(survey.images), "image") + left_out
    return Cohort(inventory, overlap, lineage, positive, slicings, spread)


def _spread(survey: Survey, config: Config, scratch: Path) -> Spread:
    if not config.dask.scheduler:
        return in_turn
    return OnDask(config.dask.scheduler, scratch, landmarks(i.location for i in survey.images))


def _as_diagnoses(survey: Survey) -> Survey:
    """Where each patient has one label, as in the data that the model learned from."""
    try:
        require_bags(survey.images)
    except InputError:
        return survey
    return replace(survey, label_level="group")


def _survey(
    data: str, config: Config, info: ModelInfo, downloads: Path
) -> tuple[Survey, DataSettings]:
    """With the settings by which slides are cut like the images that the model learned from."""
    microns = info.microns_per_pixel or config.data.microns_per_pixel
    size = f"{info.image_size.width}x{info.image_size.height}"
    cut: dict[str, object] = {"tile_size": size, "microns_per_pixel": microns}
    if "data.leave_out" not in config.given:
        cut["leave_out"] = tuple(info.leave_out)
    settings = config.data.model_copy(update=cut)
    survey = survey_cohort(data, settings, config.task, info.classes, downloads)
    idle = idle_for_layout(survey.images) | idle_for_slides(survey, settings)
    if info.microns_per_pixel or not has_slides(survey.images):
        idle["data.microns_per_pixel"] = "but for slides, and a model that has no resolution"
    refuse_given(idle, config)
    if survey.label_level == "group" and not info.aggregator.is_meaningful:
        raise no_diagnoses(info)
    if not has_slides(survey.images):
        is_open = info.aggregator.by_attention and not config.data.label_level
        return _as_diagnoses(survey) if is_open else survey, settings
    if not microns:
        raise InputError(
            "The model does not know its training images' resolution. Give it with "
            "--set data.microns_per_pixel=NUMBER."
        )
    return survey, settings
