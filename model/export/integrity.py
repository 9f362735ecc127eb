"""Tells whether an export is still whole."""

import functools
import hashlib
import json
import time
from pathlib import Path

from histoline.common.errors import InputError
from histoline.model.export.framing import (
    is_digests,
    is_message,
    is_one_string,
    is_records,
    is_table,
)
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

# The other files that a server or the gate reads, with their shapes, and the file of checksums.
PARTS = {
    INDEX_FILE: is_table,
    DATA_FILE: is_one_string,
    SEEN_FILE: is_digests,
    WARMUP_FILE: is_records,
    STATISTICS_FILE: is_message,
}

PARTS_FILE = "assets.extra/checksums.json"

# File times are coarse, so a file this new could change again and keep its time.
SETTLING_SECONDS = 2


def graph_checksum(saved_model: Path) -> str:
    return _checksum(saved_model / GRAPH_FILE)


def record_parts(saved_model: Path) -> None:
    sums = {name: _checksum(saved_model / name) for name in PARTS if (saved_model / name).exists()}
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
        name for name in PARTS if name in sums and sums[name] != _checksum(saved_model / name)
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


def _checksum(file: Path) -> str:
    """A run asks many times which version is served, so a file is read again only if it changed."""
    stat = file.stat()
    is_settled = time.time() - stat.st_ctime > SETTLING_SECONDS
    read = _remembered if is_settled else _remembered.__wrapped__
    return read(file.absolute(), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@functools.lru_cache(maxsize=1024)
def _remembered(file: Path, *_state: int) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
