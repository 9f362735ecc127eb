"""Whether a file of an export has the shape of its format. No TensorFlow, which is slow to load."""

import re

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError

TABLE_ENDING = bytes.fromhex("57fb808b247547db")
LENGTH_BYTES, CRC_BYTES = 8, 4


def is_table(content: bytes) -> bool:
    return content.endswith(TABLE_ENDING)


def is_one_string(content: bytes) -> bool:
    """All that a checkpoint with no variables holds: a varint length, a CRC, and the string."""
    if not (varint := re.match(rb"[\x80-\xff]{0,4}[\x00-\x7f]", content)):
        return False
    length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(varint[0]))
    return len(content) == varint.end() + CRC_BYTES + length


def is_records(content: bytes) -> bool:
    end = 0
    while end < len(content):
        length = int.from_bytes(content[end : end + LENGTH_BYTES], "little")
        end += LENGTH_BYTES + length + 2 * CRC_BYTES
    return end == len(content)


def is_message(content: bytes) -> bool:
    try:
        Empty.FromString(content)
    except DecodeError:
        return False
    return bool(content)


def is_digests(content: bytes) -> bool:
    return bool(re.fullmatch(rb"[0-9a-f\s]+", content)) and len(set(map(len, content.split()))) == 1
