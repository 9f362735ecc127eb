"""What an export records about itself in assets.extra."""

import json
from pathlib import Path

from pydantic import BaseModel

from histoline.common.errors import InputError
from histoline.model.aggregator import Aggregator
from histoline.model.decision import OperatingPoint
from histoline.model.shift import Reference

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
FORMAT_VERSION = 1
DEFAULT_MODEL_NAME = "histoline"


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
    """How the `fast` signature was set, on images that its heads were not fitted on."""

    member: str
    threshold: float  # An image is deferred where the member's confidence is no higher.
    asked_agreement: float
    validation_agreement: float
    validation_deferred: float
    in_folds: bool = False  # Of the training and validation images; otherwise on the latter alone.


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
    member_sizes: list[Size]
    weights: list[str]  # Where each member's first weights came from.
    head: str
    stain: str
    views: int
    multiply_adds: int  # In convolutions and transformer blocks, for one image.
    fine_tuned: bool
    # Equal for two trainings on the same images and labels, with the same settings.
    training_id: str
    early_exit: EarlyExit | None  # Without it, `fast` defers every image.
    operating_point: OperatingPoint | None = None  # Without it, the likeliest class is called.
    aggregator: Aggregator = Aggregator()  # The first release stored none.
    reference: Reference | None = None  # Without it, a new site cannot be noticed.
    leave_out: list[str] = ["pen", "fold", "blur"]  # As in training: tiles with these do not count.
    member_depths: dict[str, int] = {}  # The stages kept, of the members that are cut.

    @property
    def bag_point(self) -> OperatingPoint | None:
        """For a slide's or a patient's call. A calibrated rule has its own threshold."""
        return None if self.aggregator.calibration else self.operating_point

    def described_members(self) -> list[str]:
        """Such as `efficientnet_b0 (timm weights, cut after stage 5, at 224x224)`."""
        cuts = {name: f", cut after stage {depth}" for name, depth in self.member_depths.items()}
        facts = zip(self.members, self.weights, self.member_sizes, strict=True)
        return [f"{n} ({origin} weights{cuts.get(n, '')}, at {size})" for n, origin, size in facts]

    @classmethod
    def read(cls, saved_model: Path) -> "ModelInfo":
        try:
            content = (saved_model / INFO_FILE).read_bytes()
        except OSError:
            content = b""
        return cls.parse(content, str(saved_model))

    @classmethod
    def parse(cls, content: bytes, saved_model: str) -> "ModelInfo":
        try:
            fields = json.loads(content)
            if fields["format_version"] <= FORMAT_VERSION:
                return cls.model_validate(fields)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{saved_model} is not a whole Histoline model: {INFO_FILE} is missing or damaged"
            ) from error
        raise NewerFormat(f"{saved_model} is from a newer Histoline. Upgrade.")
