"""Reads a labelled cohort for a finished model to be scored on."""

from dataclasses import dataclass

from histoline.common.display import Display
from histoline.common.wording import counted
from histoline.datasets.ingestion import require_readable
from histoline.datasets.inspection import inspect_all
from histoline.datasets.inventory import Inventory, positive_class
from histoline.datasets.sifting import sift
from histoline.datasets.sources import survey_cohort
from histoline.evaluation.cohort.overlap import Overlap, without_seen
from histoline.evaluation.cohort.record import Lineage
from histoline.evaluation.slices import Slicing, slicings_for
from histoline.pipeline.model_history import History
from histoline.pipeline.preflight import idle_for_layout, refuse_given
from histoline.settings.config import Config


@dataclass(frozen=True)
class Cohort:
    inventory: Inventory
    overlap: Overlap
    lineage: Lineage
    positive: str | None
    slicings: list[Slicing]


def read_cohort(data: str, config: Config, history: History, display: Display) -> Cohort:
    classes, lineage = history.info.classes, history.lineage
    survey = survey_cohort(data, config.data, config.task, classes)
    refuse_given(idle_for_layout(survey.images), config)
    point = history.info.operating_point
    named = config.data.positive_class or (
        point.positive_class if point else lineage.positive_class
    )
    positive = positive_class(survey.images, named, classes)
    slicings = slicings_for(config.slice_columns, survey.images)
    with display.step("Decoding") as line:
        results = inspect_all(survey.images)
        if not config.data.skip_unreadable:
            require_readable(results)
        # As if by image: with no training split to leak into, an unknown patient does no harm.
        inventory, overlap = without_seen(sift(results, "image", survey), history.known)
        left_out = f", {len(inventory.left_out):,} left out" * bool(inventory.left_out)
        line.summary = counted(len(survey.images), "image") + left_out
    return Cohort(inventory, overlap, lineage, positive, slicings)
