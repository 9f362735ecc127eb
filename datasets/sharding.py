"""From an inventory to sharded TFRecords.

Each shard is written straight from its files, so that no image is shuffled.
"""

import functools
import itertools

from histoline.common import progress
from histoline.common.spreading.seam import IMAGES_PER_SHARD, Spread
from histoline.datasets.inspection import encoded_for_model, map_reading
from histoline.datasets.inventory import SPLITS, ImageRecord, Inventory
from histoline.datasets.records import clear_partial, image_example, shard_file, write_records

type Shard = tuple[str, tuple[ImageRecord, ...]]


def write_examples(spread: Spread, inventory: Inventory, examples: str) -> None:
    progress.expect(len(inventory.images), "images written")
    shards: list[Shard] = []
    for split in SPLITS:
        batches = list(itertools.batched(inventory.split(split), IMAGES_PER_SHARD))
        shards += [
            (shard_file(examples, split, index, len(batches)), batch)
            for index, batch in enumerate(batches)
        ]
    list(spread(functools.partial(_write_shard, inventory.classes), shards))
    clear_partial(examples)


def _write_shard(classes: list[str], shard: Shard) -> None:
    def example(image: ImageRecord) -> bytes:
        return image_example(image, encoded_for_model(image), classes)

    file, images = shard
    write_records(file, map_reading(example, images))
    progress.advance(len(images))
