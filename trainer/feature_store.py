"""Pooled features on disk, a file for each image and member, so that none is computed twice."""

import functools
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import cast

import numpy as np
import tensorflow as tf

from histoline.common import progress
from histoline.common.atomic import write_atomically
from histoline.common.parallel import map_in_threads
from histoline.datasets.samples import Sample
from histoline.model.ensemble import Ensemble, Member
from histoline.model.graph_digest import graph_digest
from histoline.model.hardware import per_call
from histoline.model.heads.dense import Floats
from histoline.model.preprocessing import Tensors
from histoline.trainer.features import ROWS_PER_BLOCK, LabelledFeatures

IMAGES_PER_CALL = 16

type Pooling = Callable[[tf.Tensor], Tensors]


class FeatureStore:
    def __init__(self, root: Path, ensemble: Ensemble) -> None:
        self._ensemble = ensemble
        alone = zip(ensemble.members, ensemble.apart(), strict=True)
        self._folders = {member: root / feature_key(each) for member, each in alone}
        self.computed = 0

    def features(self, samples: Iterable[Sample]) -> LabelledFeatures:
        """Computes those that are missing. All stay on disk."""
        rows: list[tuple[str, str, int]] = []

        def lacking() -> Iterator[tuple[Sample, set[Member]]]:
            for sample in samples:
                rows.append((sample.path, sample.digest, sample.label_index))
                if members := {m for m in self._folders if self._get(m, sample.digest) is None}:
                    yield sample, members
                else:
                    progress.advance()

        def calls() -> Iterator[tuple[list[Sample], Pooling]]:
            for batch in itertools.batched(lacking(), per_call(IMAGES_PER_CALL)):
                members = (m for m in self._folders if any(m in each for _, each in batch))
                yield [each for each, _ in batch], _pooling_function(self._ensemble.of(*members))

        # A second call keeps the cores busy while the first one's files are read and written.
        for count in map_in_threads(lambda call: self._compute(*call), calls(), 2):
            self.computed += count
            progress.advance(count)
        paths, digests, labels = zip(*rows, strict=True)

        def blocks() -> Iterator[Floats]:
            for block in itertools.batched(digests, ROWS_PER_BLOCK):
                yield np.stack([self._vector(digest) for digest in block])

        return LabelledFeatures(blocks, np.array(labels), list(digests), list(paths))

    def _compute(self, samples: list[Sample], pooling: Pooling) -> int:
        pooled = pooling(tf.constant([sample.encoded() for sample in samples]))
        for member in (each for each in self._folders if each.name in pooled):
            for sample, vector in zip(samples, pooled[member.name].numpy(), strict=True):
                content = vector.astype("<f4").tobytes()
                file = Path(self._file(member, sample.digest))
                write_atomically(file, content + _checksum(content), durable=False)
        return len(samples)

    def _vector(self, digest: str) -> Floats:
        parts = [self._get(member, digest) for member in self._folders]
        if None in parts:
            raise FileNotFoundError(f"The features of {digest} were removed during the run")
        return np.frombuffer(b"".join(filter(None, parts)), "<f4")

    def _get(self, member: Member, digest: str) -> bytes | None:
        try:
            with open(self._file(member, digest), "rb") as file:
                stored = file.read()
        except FileNotFoundError:
            return None
        is_whole = len(stored) > 4 and _checksum(stored[:-4]) == stored[-4:]  # Power cuts happen.
        return stored[:-4] if is_whole else None

    def _file(self, member: Member, digest: str) -> str:
        return f"{self._folders[member]}/{digest[:2]}/{digest}"


@functools.cache
def feature_key(alone: Ensemble) -> str:
    """The computation itself, from the bytes to the vector: no setting or weight escapes it."""
    return f"{graph_digest(alone.pooling_function())[:24]}-{tf.__version__}"


@functools.lru_cache(maxsize=1)
def _pooling_function(ensemble: Ensemble) -> Pooling:
    """Traced when first needed, and then kept: a sweep comes back for each split's new images."""
    return cast(Pooling, ensemble.pooling_function())


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
