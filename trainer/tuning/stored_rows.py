"""What the frozen layers make of each image, kept on disk for the length of one training."""

import contextlib
import math
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from histoline.common import progress
from histoline.common.parallel import map_in_threads
from histoline.model.hardware import per_call
from histoline.trainer.tuning.descent import Rows

IMAGES_PER_CALL = 8
MOST_OF_FREE_DISK = 0.25


def has_room(folder: Path, count: int, seam: Any) -> bool:
    """`seam` is a nest of tensors, of which only the shapes count."""
    row_bytes = 4 * sum(math.prod(each.shape[1:]) for each in tf.nest.flatten(seam))
    return count * row_bytes <= MOST_OF_FREE_DISK * shutil.disk_usage(folder).free


@contextlib.contextmanager
def stored(rows: Rows, compute: Callable[[Any], Any], folder: Path) -> Iterator[Rows]:
    """The rows as `compute` gives them. Their file has no name, so no kill can leave it behind."""
    images = tf.data.Dataset.range(len(rows.labels)).map(lambda row: rows.load(row, 0))
    batches = images.batch(per_call(IMAGES_PER_CALL))
    traced = tf.function(compute, autograph=False).get_concrete_function(batches.element_spec)
    specs = tf.nest.flatten(traced.structured_outputs)
    widths = [math.prod(each.shape[1:]) for each in specs]
    progress.expect(len(rows.labels), "images through the frozen layers")
    with tempfile.TemporaryFile(dir=folder) as file:
        for batch in map_in_threads(traced, batches, 2):
            parts = [np.reshape(each, (len(each), -1)) for each in tf.nest.flatten(batch)]
            file.write(np.hstack(parts, dtype=np.float32).tobytes())
            progress.advance(len(parts[0]))
        file.flush()
        values = np.memmap(file, np.float32, "r", shape=(len(rows.labels), sum(widths)))

        def load(row: tf.Tensor, _: int) -> Any:
            flat = tf.numpy_function(lambda n: np.array(values[n]), [row], tf.float32)
            parts = zip(tf.split(flat, widths), specs, strict=True)
            shaped = [tf.cast(tf.reshape(part, each.shape[1:]), each.dtype) for part, each in parts]
            return tf.nest.pack_sequence_as(traced.structured_outputs, shaped)

        yield Rows(rows.labels, load)
