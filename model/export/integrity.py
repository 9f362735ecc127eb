"""Tells whether an export is still whole. No TensorFlow, which is slow to load."""

import json
import re
from pathlib import Path

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError

from histoline.common.digests import file_digest
from histoline.common.errors import InputError
from histoline.common.tfrecords import CRC_BYTES, LENGTH_BYTES
from histoline.model.export.info import (
    CHECKSUM_FILE,
    DATA_FILE,
    GRAPH_FILE,
    INDEX_FILE,
    LINEAGE_FILE,
    SEEN_FILE,
    STATISTICS_FILE,
    WARMUP_FILE,
    ModelInfo,
)

PARTS_FILE = "assets.extra/checksums.json"

TABLE_ENDING = bytes.fromhex("57fb808b247547db")


def _is_table(content: bytes) -> bool:
    return content.endswith(TABLE_ENDING)


def _is_one_string(content: bytes) -> bool:
    """All that a checkpoint with no variables holds: a varint length, a CRC, and the string."""
    if not (varint := re.match(rb"[\x80-\xff]{0,4}[\x00-\x7f]", content)):
        return False
    length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(varint[0]))
    return len(content) == varint.end() + CRC_BYTES + length


def _is_records(content: bytes) -> bool:
    end = 0
    while end < len(content):
        length = int.from_bytes(content[end : end + LENGTH_BYTES], "little")
        end += LENGTH_BYTES + length + 2 * CRC_BYTES
    return end == len(content)


def _is_message(content: bytes) -> bool:
    try:
        Empty.FromString(content)
    except DecodeError:
        return False
    return bool(content)


def _is_digests(content: bytes) -> bool:
    return bool(re.fullmatch(rb"[0-9a-f\s]+", content)) and len(set(map(len, content.split()))) == 1


# The other files that a server or the gate reads, with their shapes.
PARTS = {
    INDEX_FILE: _is_table,
    DATA_FILE: _is_one_string,
    SEEN_FILE: _is_digests,
    WARMUP_FILE: _is_records,
    STATISTICS_FILE: _is_message,
}


def graph_checksum(saved_model: Path) -> str:
    return file_digest(saved_model / GRAPH_FILE)


def record_parts(saved_model: Path) -> None:
    sums = {
        name: file_digest(saved_model / name) for name in PARTS if (saved_model / name).exists()
    }
    (saved_model / PARTS_FILE).write_text(json.dumps(sums, indent=2))


def check_whole(saved_model: Path) -> ModelInfo:
    info = ModelInfo.read(saved_model)
    try:
        fault = _graph_fault(saved_model) or _part_fault(saved_model)
    except OSError as error:
        raise InputError(
            f"{saved_model} is not whole: {error.filename}: {error.strerror}"
        ) from error
    if fault:
        raise InputError(f"{saved_model} is damaged: {fault}")
    return info


def _graph_fault(saved_model: Path) -> str | None:
    is_same = graph_checksum(saved_model).encode() == (saved_model / CHECKSUM_FILE).read_bytes()
    return None if is_same else "its graph does not match its checksum"


def _part_fault(saved_model: Path) -> str | None:
    if not (saved_model / PARTS_FILE).exists():
        return _shape_fault(saved_model)
    try:
        sums = dict(json.loads((saved_model / PARTS_FILE).read_bytes()))
    except (ValueError, TypeError):
        return f"{PARTS_FILE} cannot be read"
    changed = (
        name for name in PARTS if name in sums and sums[name] != file_digest(saved_model / name)
    )
    return next((f"{name} does not match its checksum" for name in changed), None)


def _shape_fault(saved_model: Path) -> str | None:
    """For an export of the first release, whose parts have no checksums."""
    names = [INDEX_FILE]
    (saved_model / DATA_FILE).stat()
    if (saved_model / LINEAGE_FILE).exists():  # A run pushed it, so its parts are known.
        optional = (n for n in (WARMUP_FILE, STATISTICS_FILE) if (saved_model / n).exists())
        names += [DATA_FILE, SEEN_FILE, *optional]
    misshapen = (name for name in names if not PARTS[name]((saved_model / name).read_bytes()))
    return next((f"{name} cannot be read" for name in misshapen), None)
