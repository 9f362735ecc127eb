"""From listed images to sharded TFRecords, in two passes of Beam.

The first pass decodes every image, because the split depends on which ones are copies. The second
writes the shards, each straight from its files, so that no image is shuffled.
"""

import itertools
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from pydantic import TypeAdapter

from histoline.common import progress
from histoline.common.atomic import write_atomically
from histoline.common.parallel import map_in_threads
from histoline.datasets.inspection import Inspected, encoded_for_model, inspect_image
from histoline.datasets.inventory import SPLITS, ImageRecord, Inventory, LeftOut, Listing
from histoline.datasets.records import image_example, shard_file, write_records

IMAGES_PER_SHARD = 256


INSPECTION: TypeAdapter[Inspected | LeftOut] = TypeAdapter(Inspected | LeftOut)


# Work goes through Beam as JSON, so that it need not pickle a model for every image.
LISTINGS = TypeAdapter(Sequence[Listing])


RECORDS = TypeAdapter(Sequence[ImageRecord])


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


def spread_over[Item, Result](
    options: PipelineOptions,
    scratch: str,
    function: Callable[[Item], Result],
    items: Sequence[Item],
) -> list[Result]:
    """Like `map`, on Beam's workers. The results come back through the `scratch` folder."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        files = [Path(folder, str(number)) for number in range(len(items))]
        with beam.Pipeline(options=options) as pipeline:
            tasks = zip(map(str, files), map(pickle.dumps, items), strict=True)
            _ = pipeline | beam.Create(tasks) | beam.Map(_work_into, function)
        return [pickle.loads(file.read_bytes()) for file in files]


def _work_into(task: tuple[str, bytes], function: Callable[[Any], object]) -> None:
    file, item = task
    write_atomically(Path(file), pickle.dumps(function(pickle.loads(item))), durable=False)


def write_examples(pipeline: beam.Pipeline, inventory: Inventory, examples: str) -> None:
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
