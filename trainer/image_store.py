"""Training images on disk, a file each: static augmented copies, and whatever is to be shuffled."""

import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf

from histoline.common.atomic import write_atomically
from histoline.common.digests import short_digest
from histoline.datasets.samples import Sample
from histoline.model.graph_digest import graph_digest
from histoline.model.preprocessing import decode
from histoline.settings.recipe import AugmentationSettings
from histoline.trainer.augmentation import augment
from histoline.trainer.other_lab import as_from_another_lab

# Lossy, because ten PNG copies of every large photo would fill a disk.
JPEG_QUALITY = 97

type Copier = tf.types.experimental.ConcreteFunction  # From an encoded image and a seed to a copy.


@dataclass(frozen=True)
class ImageStore:
    folder: Path

    def with_copies(
        self, samples: Iterable[Sample], settings: AugmentationSettings
    ) -> Iterator[Sample]:
        """Each training image, then its static copies.

        A copy depends on the pixels and the settings alone, so every model and split gets the same.
        """
        for sample in samples:
            yield sample
            for number in range(settings.count):
                salt = f"{settings.seed} {sample.digest} {number}"
                yield self._altered(sample, _augmenter(settings), salt)

    def from_another_lab(self, sample: Sample) -> Sample:
        return self._altered(sample, _other_lab(), sample.digest)

    def _altered(self, sample: Sample, copier: Copier, salt: str) -> Sample:
        seed = hashlib.sha256(salt.encode()).digest()
        digest = short_digest(seed + _key(copier).encode(), 32)
        make = functools.partial(_copy, sample, copier, seed)
        read = functools.partial(self._read, digest, make)
        return Sample(sample.path, digest, sample.label_index, read)

    def file(self, digest: str, make: Callable[[], bytes]) -> Path:
        file = self.folder / digest[:2] / digest
        if not file.exists() or not file.stat().st_size:  # A power cut can leave an empty file.
            write_atomically(file, make(), durable=False)
        return file

    def _read(self, digest: str, make: Callable[[], bytes]) -> bytes:
        return self.file(digest, make).read_bytes()


def _copy(sample: Sample, copier: Copier, seed: bytes) -> bytes:
    inputs = tf.constant(sample.encoded()), tf.constant(np.frombuffer(seed[:16], "<i8"))
    return bytes(copier(*inputs).numpy())


_key = functools.cache(graph_digest)


@functools.cache
def _augmenter(settings: AugmentationSettings) -> Copier:
    def alter(image: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        pixels = tf.cast(tf.round(augment(image, settings, seed)), tf.uint8)
        return tf.io.encode_jpeg(pixels, quality=JPEG_QUALITY, chroma_downsampling=False)

    return _traced(alter)


@functools.cache
def _other_lab() -> Copier:
    return _traced(as_from_another_lab)


def _traced(alter: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]) -> Copier:
    signature = [tf.TensorSpec((), tf.string), tf.TensorSpec([2], tf.int64)]

    @tf.function(input_signature=signature, autograph=False)
    def copy(encoded: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        return alter(decode(encoded), seed)

    return copy.get_concrete_function()
