"""Histoline's own artifact types, and the JSON documents that they hold."""

from pathlib import Path

from pydantic import BaseModel
from tfx.v1.dsl import Artifact

DEVICES = "devices"  # A property of FeatureGen's features: what computed them.


class InventoryArtifact(Artifact):
    TYPE_NAME = "histoline.Inventory"


class LedgerArtifact(Artifact):
    """The split ledger as a run read it, and as the run proposes to leave it."""

    TYPE_NAME = "histoline.SplitLedger"


class DataClearance(Artifact):
    """Empty. A step that takes it cannot run on data that failed validation."""

    TYPE_NAME = "histoline.DataClearance"


class BaselineArtifact(Artifact):
    TYPE_NAME = "histoline.Baseline"


class DriftArtifact(Artifact):
    TYPE_NAME = "histoline.Drift"


class GalleryArtifact(Artifact):
    TYPE_NAME = "histoline.Gallery"


def save(document: BaseModel, artifact: Artifact) -> None:
    _file(type(document), artifact).write_text(document.model_dump_json(), encoding="utf-8")


def load[Document: BaseModel](kind: type[Document], artifact: Artifact) -> Document:
    return kind.model_validate_json(_file(kind, artifact).read_bytes())


def load_if_saved[Document: BaseModel](kind: type[Document], artifact: Artifact) -> Document | None:
    return load(kind, artifact) if _file(kind, artifact).exists() else None


def is_blessed(blessing: Artifact) -> bool:
    return bool(blessing.get_int_custom_property("blessed"))


def _file(kind: type[BaseModel], artifact: Artifact) -> Path:
    return Path(artifact.uri, f"{kind.__name__}.json")
