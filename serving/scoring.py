"""Runs an exported model over shards of examples, wherever the work is spread."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from histoline.common import progress
from histoline.common.spreading.seam import Spread
from histoline.datasets.records import split_files
from histoline.datasets.samples import read_records, sample_of
from histoline.model.export.tensors import Arrays, strings
from histoline.model.hardware import per_call
from histoline.serving.held import held_model

IMAGES_PER_CALL = 32
# Those that an evaluation reads. The others are large.
KEPT = "probabilities", "flags", "vote", "fast_probabilities", "deferred"


def score_test_split(spread: Spread, examples: str, saved_model: Path) -> Iterator[Arrays]:
    """Each shard's outputs, with a row for each image, and its `path`."""
    score = functools.partial(_score_shard, saved_model.absolute())
    return spread(score, split_files(examples, "test"))


def _score_shard(saved_model: Path, file: str) -> Arrays:
    session, parts = held_model(saved_model).session, []
    for batch in itertools.batched(read_records(file), per_call(IMAGES_PER_CALL)):
        outputs = session.call("examples", {"examples": strings(batch)})
        paths = strings([sample_of(record).path.encode() for record in batch])
        parts.append({name: outputs[name] for name in KEPT if name in outputs} | {"path": paths})
        progress.advance(len(batch))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
