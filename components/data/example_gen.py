"""ImageExampleGen: from a folder or manifest to sharded TFRecords, in two passes of Beam.

The first pass decodes every image, because the split depends on which ones are copies. The second
writes the shards, each straight from its files, so that no image is shuffled.
"""

import hashlib
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import apache_beam as beam
from pydantic import BaseModel, TypeAdapter
from tfx.orchestration.portable.data_types import ExecutionInfo
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import Examples

from histoline.common import progress
from histoline.common.parallel import map_in_threads
from histoline.components.annotations import BeamComponentParameter, OutputArtifact, Parameter
from histoline.components.artifacts import Findings, save
from histoline.components.step import step
from histoline.datasets.ingestion import require_readable, take_inventory
from histoline.datasets.inspection import Inspected, encoded_for_model, inspect_image
from histoline.datasets.inventory import SPLITS, ImageRecord, Inventory, LeftOut, Listing, Survey
from histoline.datasets.leaks import find_leaks
from histoline.datasets.ledger import Ledger, Proposal, open_ledger, read_ledger, revision
from histoline.datasets.records import image_example, shard_file, write_records
from histoline.datasets.sources import survey_images
from histoline.datasets.storage import version_of
from histoline.serving.versions import served_classes
from histoline.settings.data import SourceSettings, SplitSettings, Task

IMAGES_PER_SHARD = 256
INSPECTION: TypeAdapter[Inspected | LeftOut] = TypeAdapter(Inspected | LeftOut)
# Work goes through Beam as JSON, so that it need not pickle a model for every image.
LISTINGS = TypeAdapter(Sequence[Listing])
RECORDS = TypeAdapter(Sequence[ImageRecord])


class Ingest(BaseModel):
    """ImageExampleGen's settings."""

    data: str
    ledger_file: Path
    serving_dir: Path
    source: SourceSettings = SourceSettings()
    task: Task | None = None
    split: SplitSettings = SplitSettings()
    # Otherwise the sides count at once, since no Pusher may follow to adopt them.
    awaits_verdict: bool = False

    def survey(self) -> tuple[Survey, Ledger]:
        found = survey_images(self.data, self.source, self.task, served_classes(self.serving_dir))
        return found, open_ledger(self.ledger_file, self.split, found.images, self.serving_dir)


def data_fingerprint(execution: ExecutionInfo) -> str:
    """Labels and contents: sizes and times miss an edit, and change with a mere copy.

    The ledger counts too, since a split that was cached under another may contradict it.
    """
    ingest = Ingest.model_validate_json(execution.exec_properties["settings"])
    survey, _ = ingest.survey()
    digest = hashlib.sha256(f"{ingest.model_dump_json()}{survey.left_out}".encode())
    versions = map_in_threads(version_of, (listing.location for listing in survey.images))
    for listing, version in zip(survey.images, versions, strict=True):
        digest.update(f"{listing.model_dump_json(exclude={'row'})}{version}".encode())
    ledger = read_ledger(ingest.ledger_file)
    state = f"{digest.hexdigest()[:16]} {revision(ledger)}"
    if not (ledger or ingest.awaits_verdict):
        return f"{state}{execution.pipeline_run_id}"  # A cached step would write no ledger.
    return ledger.cache_keys.get(state, state) if ledger else state


@step(use_beam=True, watches=data_fingerprint)
def ImageExampleGen(
    examples: OutputArtifact[Examples],
    inventory: OutputArtifact[Findings],
    settings: Parameter[str],
    watched: Parameter[str] = "",
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    ingest = Ingest.model_validate_json(settings)
    drawn_from, (survey, ledger) = revision(read_ledger(ingest.ledger_file)), ingest.survey()
    results = inspect_images(beam_pipeline, survey.images, scratch=inventory.uri)
    if not ingest.source.skip_unreadable:
        require_readable(results)
    table = take_inventory(results, ledger, survey)
    del survey, results
    save(table, inventory)
    examples.split_names = artifact_utils.encode_split_names(list(SPLITS))
    write_examples(beam.Pipeline(options=beam_pipeline.options), table, examples)
    ledger.record(table)
    # Patients on two sides are news only once, so that result is not used again.
    state = f"{watched.partition(' ')[0]} {revision(ledger)}"
    ledger.cache_keys = {} if table.straddled else {state: watched}
    proposal = Proposal(ledger=ledger, file=ingest.ledger_file, drawn_from=drawn_from)
    save(proposal, inventory)
    if not (ingest.awaits_verdict or find_leaks(table)):
        proposal.adopt()
    sizes = " / ".join(f"{len(table.split(name)):,}" for name in SPLITS)
    left_out = f"; {len(table.left_out):,} left out" if table.left_out else ""
    progress.summarise(
        f"{len(table.images):,} images, {len(table.classes)} classes, split {sizes}{left_out}"
    )


def inspect_images(
    pipeline: beam.Pipeline, listings: list[Listing], scratch: str
) -> list[Inspected | LeftOut]:
    progress.expect(len(listings), "images checked")
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        with pipeline:
            _ = (
                pipeline
                | beam.Create(
                    map(LISTINGS.dump_json, itertools.batched(listings, IMAGES_PER_SHARD))
                )
                | beam.FlatMap(_inspect_batch)
                | beam.io.WriteToText(f"{folder}/inspected")
            )
        lines = (line for file in Path(folder).iterdir() for line in file.read_bytes().splitlines())
        return list(map(INSPECTION.validate_json, lines))


def _inspect_batch(listings: bytes) -> Iterator[bytes]:
    for result in map_in_threads(inspect_image, LISTINGS.validate_json(listings)):
        progress.advance()
        yield INSPECTION.dump_json(result)


def write_examples(pipeline: beam.Pipeline, inventory: Inventory, examples: Examples) -> None:
    progress.expect(len(inventory.images), "images written")
    shards = []
    for split in SPLITS:
        batches = list(itertools.batched(inventory.split(split), IMAGES_PER_SHARD))
        shards += [
            (shard_file(examples, split, index, len(batches)), RECORDS.dump_json(batch))
            for index, batch in enumerate(batches)
        ]
    with pipeline:
        _ = pipeline | beam.Create(shards) | beam.Map(_write_shard, inventory.classes)


def _write_shard(shard: tuple[str, bytes], classes: list[str]) -> None:
    def example(image: ImageRecord) -> bytes:
        return image_example(image, encoded_for_model(image), classes)

    file, images = shard[0], RECORDS.validate_json(shard[1])
    write_records(file, map_in_threads(example, images))
    progress.advance(len(images))
