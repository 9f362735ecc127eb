"""Reads parts of an object as a file, such as the headers of a slide."""

import io
import os
from typing import Any

from histoline.common import buckets
from histoline.common.bucket_stores import Stored
from histoline.common.errors import BucketError

BLOCK_BYTES = 2**18
WHOLE_UP_TO_BYTES = 2**22  # One request for a tile.
MOST_BLOCKS = 64


class RangeReader(io.RawIOBase):
    def __init__(self, stored: Stored) -> None:
        self._stored, self._position, self.name = stored, 0, stored.url
        self._size = BLOCK_BYTES if stored.size > WHOLE_UP_TO_BYTES else WHOLE_UP_TO_BYTES
        self._blocks: dict[int, bytes] = {}
        self._fault: BucketError | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._stored.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        target, start = memoryview(buffer).cast("B"), self._position
        stop = min(start + len(target), self._stored.size)
        while self._position < stop:
            number, offset = divmod(self._position, self._size)
            if not (piece := self._block(number)[offset : offset + stop - self._position]):
                break
            target[self._position - start :][: len(piece)] = piece
            self._position += len(piece)
        return self._position - start

    def __exit__(self, *_: object) -> None:
        """A parser may have taken the server's fault for damage, and gone on."""
        self.close()
        if self._fault:
            raise self._fault

    def _block(self, number: int) -> bytes:
        if self._fault:
            raise self._fault
        if number not in self._blocks:
            if len(self._blocks) >= MOST_BLOCKS:
                self._blocks.clear()
            span = range(self._stored.size)[number * self._size :][: self._size]
            try:
                whole = len(span) == self._stored.size
                self._blocks[number] = buckets.read_stored(self._stored, None if whole else span)
            except BucketError as error:
                self._fault = error
                raise
        return self._blocks[number]
