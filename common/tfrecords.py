"""TFRecord's framing, without TensorFlow, whose reader cannot resume or pass over damage."""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO

import google_crc32c

LENGTH_BYTES, CRC_BYTES = 8, 4
HEADER_BYTES = LENGTH_BYTES + CRC_BYTES
LARGEST_RECORD = 256_000_000
SEARCHED_AT_ONCE = 2**16
# Where a length of 1 byte to 4 GB could start.
LENGTH = re.compile(rb"(?=(?!\0{4}).{4}\0{4})", re.DOTALL)


def framed(content: bytes) -> bytes:
    length = len(content).to_bytes(LENGTH_BYTES, "little")
    return b"".join([length, _checksum(length), content, _checksum(content)])


def is_header(start: bytes) -> bool:
    return _checksum(start[:LENGTH_BYTES]) == start[LENGTH_BYTES:HEADER_BYTES]


def fingerprint(file: BinaryIO) -> bytes:
    """The first record's header and checksum. Empty until that record is all there."""
    file.seek(0)
    if not is_header(header := file.read(HEADER_BYTES)):
        return header if len(header) == HEADER_BYTES else b""
    file.seek(min(int.from_bytes(header[:LENGTH_BYTES], "little"), LARGEST_RECORD), os.SEEK_CUR)
    return header + crc if len(crc := file.read(CRC_BYTES)) == CRC_BYTES else b""


def read_records(file: BinaryIO, offset: int = 0) -> Iterator[tuple[bytes | None, int]]:
    """Each record's content and end, with None for a stretch that cannot be read.

    It stops before a record that is not all there, which may still be on its way.
    """
    size = os.fstat(file.fileno()).st_size
    while offset + HEADER_BYTES <= size:
        file.seek(offset)
        if not is_header(header := file.read(HEADER_BYTES)):
            yield None, (offset := _next_header(file, offset + 1, size))
            continue
        length = int.from_bytes(header[:LENGTH_BYTES], "little")
        if (offset := offset + HEADER_BYTES + length + CRC_BYTES) > size:
            return
        if length > LARGEST_RECORD:
            yield None, offset
            continue
        content = file.read(length)
        yield content if _checksum(content) == file.read(CRC_BYTES) else None, offset


def _next_header(file: BinaryIO, offset: int, size: int) -> int:
    """Without one, the first place where one could yet be completed."""
    for start in range(offset, size, SEARCHED_AT_ONCE):
        file.seek(start)
        block = file.read(SEARCHED_AT_ONCE + HEADER_BYTES)
        for place in (match.start() for match in LENGTH.finditer(block)):
            if is_header(block[place : place + HEADER_BYTES]):
                return start + place
    return max(offset, size - HEADER_BYTES + 1)


def _checksum(content: bytes) -> bytes:
    """CRC-32C, masked as the format prescribes."""
    crc = int(google_crc32c.value(content))
    return ((((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(CRC_BYTES, "little")
