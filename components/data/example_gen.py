"""ImageExampleGen: from a folder or manifest to sharded TFRecords, split by patient."""

from pathlib import Path

from pydantic import BaseModel
from tfx.v1.types.standard_artifacts import Examples

from histoline.common import progress
from histoline.common.bucket_cache import CACHE_NAME
from histoline.components.artifacts import InventoryArtifact, LedgerArtifact, save
from histoline.components.private_tfx import Execution
from histoline.components.spreading import spread_for, where_remote
from histoline.components.step import BeamPipeline, OutputArtifact, Parameter, step
from histoline.datasets.ingestion import content_digest, require_readable, take_inventory
from histoline.datasets.inspection import inspect_all
from histoline.datasets.inventory import SPLITS, Survey
from histoline.datasets.leaks import find_leaks
from histoline.datasets.ledger import (
    Ledger,
    Proposal,
    cache_key,
    open_ledger,
    read_ledger,
    revision,
)
from histoline.datasets.sharding import write_examples
from histoline.datasets.slides.tiling import cut_slides
from histoline.datasets.sources import survey_images
from histoline.serving.places import place_of
from histoline.serving.versions import list_versions, served_classes
from histoline.settings.data import SourceSettings, SplitSettings, Task


class Ingest(BaseModel):
    """ImageExampleGen's settings."""

    data: str
    ledger_file: Path
    serving_dir: Path | str  # Or a URL.
    source: SourceSettings = SourceSettings()
    task: Task | None = None
    split: SplitSettings = SplitSettings()
    # Otherwise the sides count at once, since no Pusher may follow to adopt them.
    awaits_verdict: bool = False
    tile_cache: Path | None = None  # For slides' tiles. By default, beside the ledger.

    @property
    def tiles(self) -> Path:
        return self.tile_cache or self.ledger_file.with_name("tiles")

    def survey(self) -> tuple[Survey, Ledger]:
        base, downloads = place_of(self.serving_dir), self.tiles.with_name(CACHE_NAME)
        found = survey_images(self.data, self.source, self.task, served_classes(base), downloads)
        has_pushed = bool(list_versions(base))
        return found, open_ledger(self.ledger_file, self.split, found.images, has_pushed)


def data_fingerprint(execution: Execution) -> str:
    ingest = Ingest.model_validate_json(execution.exec_properties["settings"])
    ledger = read_ledger(ingest.ledger_file)
    digest = content_digest(ingest.survey()[0], ingest.model_dump_json(), ingest.tiles)
    key = cache_key(digest, ledger)
    must_write_ledger = not (ledger or ingest.awaits_verdict)
    return f"{key}{execution.pipeline_run_id}" if must_write_ledger else key


@step(use_beam=True, watches=data_fingerprint)
def ImageExampleGen(
    examples: OutputArtifact[Examples],
    inventory: OutputArtifact[InventoryArtifact],
    ledger: OutputArtifact[LedgerArtifact],
    settings: Parameter[str],
    watched: Parameter[str] = "",
    dask_scheduler: Parameter[str] = "",
    beam_pipeline: BeamPipeline = None,
) -> None:
    ingest = Ingest.model_validate_json(settings)
    before, (survey, known) = revision(read_ledger(ingest.ledger_file)), ingest.survey()
    save(known, ledger)
    locations = (each.location for each in survey.images)
    spread = spread_for(beam_pipeline, dask_scheduler, inventory.uri, locations)
    survey = cut_slides(survey, ingest.source, ingest.tiles, spread)
    results = inspect_all(survey.images, where_remote(spread))
    if not ingest.source.skip_unreadable:
        require_readable(results)
    table = take_inventory(results, known, survey)
    del survey, results
    save(table, inventory)
    examples.splits = list(SPLITS)
    write_examples(spread, table, examples.uri)
    save(proposal := Proposal.of(table, known, ingest.ledger_file, before, watched), ledger)
    if not (ingest.awaits_verdict or find_leaks(table)):
        proposal.adopt()
    sizes = " / ".join(f"{len(table.split(name)):,}" for name in SPLITS)
    left_out = f"; {len(table.left_out):,} left out" if table.left_out else ""
    what = f"tiles of {len(table.slides):,} slides" if table.slides else "images"
    progress.summarise(
        f"{len(table.images):,} {what}, {len(table.classes)} classes, split {sizes}{left_out}"
    )
