"""An image as training sees it, wherever it is kept, and how records are read as such."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf

from histoline.datasets.inspection import encoded_for_model
from histoline.datasets.inventory import ImageRecord


@dataclass(frozen=True)
class Sample:
    path: str
    digest: str
    label_index: int
    # A call, so that an image whose features are stored is never read.
    encoded: Callable[[], bytes]


def samples_of(images: Iterable[ImageRecord], classes: Sequence[str]) -> Iterator[Sample]:
    """A fold's test images may be of a class that its training images lack. That is -1."""
    indices = {name: index for index, name in enumerate(classes)}
    for image in images:
        read = functools.partial(encoded_for_model, image)
        yield Sample(image.path, image.digest, indices.get(image.label, -1), read)


def read_records(file: str | Path) -> Iterator[bytes]:
    # tf.data is slow to start on each file, and then waits for a thread behind the networks.
    yield from tf.compat.v1.io.tf_record_iterator(str(file), "GZIP")


def read_samples(files: Iterable[str | Path], content: str = "image_bytes") -> Iterator[Sample]:
    """`content` names the feature that `encoded` gives."""
    return (sample_of(record, content) for file in files for record in read_records(file))


def sample_of(record: bytes, content: str = "image_bytes") -> Sample:
    feature = tf.train.Example.FromString(record).features.feature
    return Sample(
        path=feature["path"].bytes_list.value[0].decode(),
        digest=feature["digest"].bytes_list.value[0].decode(),
        label_index=feature["label_index"].int64_list.value[0],
        encoded=lambda: feature[content].bytes_list.value[0],
    )
