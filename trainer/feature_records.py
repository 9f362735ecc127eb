"""The TFRecords of pooled features that the feature step writes and the Trainer reads."""

import itertools
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from histoline.datasets.samples import read_records
from histoline.model.heads.dense import Floats
from histoline.trainer.features import ROWS_PER_BLOCK, LabelledFeatures

FEATURE_SHARDS = "features"  # Their names begin so, to tell them from the images'.


def feature_records(features: LabelledFeatures) -> Iterator[bytes]:
    vectors = itertools.chain.from_iterable(features.blocks())
    rows = zip(features.paths, features.digests, features.labels, vectors, strict=True)
    for path, digest, label_index, pooled in rows:
        example = tf.train.Example()
        feature = example.features.feature
        feature["path"].bytes_list.value.append(path.encode())
        feature["digest"].bytes_list.value.append(digest.encode())
        feature["label_index"].int64_list.value.append(label_index)
        feature["pooled"].bytes_list.value.append(pooled.astype("<f4").tobytes())
        yield example.SerializeToString()


def read_features(files: list[str]) -> LabelledFeatures:
    """The features stay on disk."""

    def blocks() -> Iterator[Floats]:
        for rows in itertools.batched(_records(files), ROWS_PER_BLOCK):
            yield np.stack([pooled for *_, pooled in rows])

    paths, digests, labels = zip(*(record[:3] for record in _records(files)), strict=True)
    return LabelledFeatures(blocks, np.array(labels), list(digests), list(paths))


def _records(files: list[str]) -> Iterator[tuple[str, str, int, Floats]]:
    for file in files:
        for record in read_records(file):
            feature = tf.train.Example.FromString(record).features.feature
            yield (
                feature["path"].bytes_list.value[0].decode(),
                feature["digest"].bytes_list.value[0].decode(),
                feature["label_index"].int64_list.value[0],
                np.frombuffer(feature["pooled"].bytes_list.value[0], "<f4"),
            )
