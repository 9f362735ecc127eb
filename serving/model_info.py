"""What an export records about itself in assets.extra, and whether it is still whole."""

import functools
import hashlib
import json
import time
from pathlib import Path

from pydantic import BaseModel

from histoline.imaging.errors import InputError
from histoline.serving.framing import is_digests, is_message, is_one_string, is_records, is_table

INFO_FILE = "assets.extra/histoline.json"
# Digests of the images that a model has seen, so that it is never scored on their patients.
SEEN_FILE = "assets.extra/seen_images.txt"
# TFDV statistics of its training images, to measure drift against.
STATISTICS_FILE = "assets.extra/training_statistics.pb"
# Of the graph, which holds the weights. A flipped bit there would load, and answer wrongly.
CHECKSUM_FILE = "assets.extra/saved_model.sha256"
LINEAGE_FILE, CARD_FILE = "assets.extra/lineage.json", "assets.extra/model_card.md"
WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
GRAPH_FILE = "saved_model.pb"
INDEX_FILE, DATA_FILE = "variables/variables.index", "variables/variables.data-00000-of-00001"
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
FORMAT_VERSION = 1


class NewerFormat(InputError):
    pass


class Size(BaseModel, frozen=True):
    height: int
    width: int

    @property
    def pixels(self) -> int:
        return self.height * self.width

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


class EarlyExit(BaseModel, frozen=True):
    """How the `fast` signature was set, on the validation split."""

    member: str
    threshold: float  # An image is deferred where the member's confidence is no higher.
    asked_agreement: float
    validation_agreement: float
    validation_deferred: float


class ModelInfo(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    # Equal for two exports that give the same answers.
    model_id: str
    classes: list[str]
    members: list[str]
    stages: list[str]
    input_size: Size  # The largest member's.
    image_size: Size
    microns_per_pixel: float | None
    synthetic: bool
    member_sizes: list[Size] = []
    weights: list[str] = []  # Where each member's first weights came from.
    head: str = "linear"
    stain: str = "none"
    views: int = 1
    multiply_adds: int = 0  # In the members' convolutions, for one image.
    fine_tuned: bool = False
    # Equal for two trainings on the same images and labels, with the same settings.
    training_id: str = ""
    early_exit: EarlyExit | None = None  # Without it, `fast` defers every image.

    @classmethod
    def read(cls, saved_model: Path) -> "ModelInfo":
        try:
            fields = json.loads((saved_model / INFO_FILE).read_bytes())
            if fields["format_version"] <= FORMAT_VERSION:
                return cls.model_validate(fields)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{saved_model} is not a whole Histoline model: {INFO_FILE} is missing or damaged"
            ) from error
        raise NewerFormat(f"{saved_model} is from a newer Histoline. Upgrade.")


def graph_checksum(saved_model: Path) -> str:
    return _checksum(saved_model / GRAPH_FILE)


def record_parts(saved_model: Path) -> None:
    sums = {name: _checksum(saved_model / name) for name in PARTS if (saved_model / name).exists()}
    (saved_model / PARTS_FILE).write_text(json.dumps(sums, indent=2))


def check_whole(saved_model: Path) -> ModelInfo:
    info = ModelInfo.read(saved_model)
    try:
        fault = _graph_fault(saved_model, info) or _part_fault(saved_model)
    except OSError as error:
        raise InputError(
            f"{saved_model} is not whole: {error.filename}: {error.strerror}"
        ) from error
    if fault:
        raise InputError(f"{saved_model} is damaged: {fault}")
    return info


def _graph_fault(saved_model: Path, info: ModelInfo) -> str | None:
    found, checksum = graph_checksum(saved_model), saved_model / CHECKSUM_FILE
    # An export from before `training_id` has no checksum.
    if (info.training_id or checksum.exists()) and checksum.read_bytes() != found.encode():
        return "its graph does not match its checksum"
    return None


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
    """For an older export, whose parts have no checksums."""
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
