"""The TFRecords of pooled features that the feature step writes and the Trainer reads."""

import itertools
from collections.abc import Iterator

import numpy as np

from histoline.datasets.records import as_example
from histoline.datasets.samples import read_samples
from histoline.model.heads.dense import Floats
from histoline.trainer.features import ROWS_PER_BLOCK, LabelledFeatures

FEATURE_SHARDS = "features"  # Their names begin so, to tell them from the images'.


def feature_records(features: LabelledFeatures) -> Iterator[bytes]:
    vectors = itertools.chain.from_iterable(features.blocks())
    rows = zip(features.paths, features.digests, features.labels, vectors, strict=True)
    for path, digest, label_index, pooled in rows:
        index, content = int(label_index), pooled.astype("<f4").tobytes()
        yield as_example({"path": path, "digest": digest, "label_index": index, "pooled": content})


def read_features(files: list[str]) -> LabelledFeatures:
    """Many features stay on disk."""

    def blocks() -> Iterator[Floats]:
        for rows in itertools.batched(read_samples(files, "pooled"), ROWS_PER_BLOCK):
            yield np.stack([np.frombuffer(row.encoded(), "<f4") for row in rows])

    rows = ((each.path, each.digest, each.label_index) for each in read_samples(files))
    paths, digests, labels = zip(*rows, strict=True)
    return LabelledFeatures(blocks, np.array(labels), list(digests), list(paths)).held()
