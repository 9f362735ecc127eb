"""Settles where a member's weights come from, and finds timm's pinned files."""

from pathlib import Path

# Its client loads on first use, and reads HF_HUB_CACHE then: a pod sets that after this import.
import huggingface_hub
from pydantic import BaseModel, Field

from histoline.common.digests import file_digest
from histoline.common.errors import InputError
from histoline.model.backbones.naming import is_transformer
from histoline.model.backbones.registry import (
    BACKBONES,
    Backbone,
    TimmWeights,
    backbone_named,
    check_depth,
)
from histoline.model.backbones.vit.description import Transformer, describe
from histoline.model.backbones.vit.fetching import source_of

FILE_NAME = "model.safetensors"


class Weights(BaseModel, frozen=True):
    origin: str  # timm, keras, random, file or plug-in; a transformer's is folder or name@commit.
    file: Path | None = None
    # Tells one set of weights from another of the same origin: a file's digest, or a seed.
    version: str = ""
    computation: str = ""  # A plug-in's digest. It may rest on any module that the plug-in imports.
    # Left out where unset, so that the first release's models keep their fingerprints.
    transformer: Transformer | None = Field(None, exclude_if=lambda network: network is None)

    @property
    def has_timm_layout(self) -> bool:
        return self.file is not None and self.file.suffix == ".safetensors"


def backbone_with(name: str, weights: Weights) -> Backbone:
    """A transformer is known only by its files."""
    return weights.transformer.backbone(name) if weights.transformer else backbone_named(name)


def check_choice(backbone: Backbone, choice: str) -> None:
    """`choice` is a value of model.weights. Reads no file, and uses no network."""
    name = backbone.name
    if name not in BACKBONES:
        if choice != "pretrained":
            kind = "transformer" if is_transformer(name) else "plug-in"
            raise ValueError(f"{name} is a {kind}, and loads its own weights")
    elif choice in ("pretrained", "keras") and backbone.keras_application is None:
        raise ValueError(
            f"{name} has no pretrained weights. To start from random ones, pass "
            f"--set model.weights.{name}=random --set training.unfreeze=all"
        )
    elif choice.endswith(".safetensors") and backbone.timm is None:
        raise ValueError(f"{name} cannot read timm's layout. Give it a Keras .h5 file")


def find_weights(backbone: Backbone, choice: str, folder: Path | None, seed: int) -> Weights:
    if choice == "random":
        return Weights(origin="random", version=str(seed))
    if choice == "pretrained" and backbone.timm:
        file = timm_file(backbone.name, backbone.timm, folder)
        return Weights(origin="timm", file=file, version=backbone.timm.sha256)
    if choice in ("pretrained", "keras"):
        if folder is not None:
            raise InputError(
                f"model.weights_dir holds timm's files, and {backbone.name} would download "
                f"Keras's. Name a file: --set model.weights.{backbone.name}=FILE.h5"
            )
        return Weights(origin="keras")
    if not Path(choice).is_file():
        raise InputError(f"No weights for {backbone.name}: {choice} is not a file")
    return Weights(origin="file", file=Path(choice), version=file_digest(Path(choice)))


def transformer_weights(member: str, folder: Path | None, depth: int | None) -> Weights:
    source = source_of(member, folder)
    network, file = describe(source)
    check_depth(member, len(network.geometry.stage_ends), depth)
    origin = source.pinned or "folder"
    return Weights(origin=origin, file=file, version=file_digest(file), transformer=network)


def timm_file(name: str, source: TimmWeights, folder: Path | None = None) -> Path:
    """The verified file. With a `folder`, the network is never used."""
    path = _download(name, source) if folder is None else _local_path(source, folder)
    if not path.is_file():
        raise InputError(f"No weights for {name}. Save {_address(source)} as {path}")
    if file_digest(path) != source.sha256:
        raise InputError(
            f"{path} is damaged, or is not the pinned file for {name}. "
            f"Replace it with {_address(source)}"
        )
    return path


def _local_path(source: TimmWeights, folder: Path) -> Path:
    return folder / source.repository.split("/")[1] / FILE_NAME


def _address(source: TimmWeights) -> str:
    return f"https://huggingface.co/{source.repository}/resolve/{source.revision}/{FILE_NAME}"


def _download(name: str, source: TimmWeights) -> Path:
    try:
        # A cached file is returned with no request, because the revision is a commit.
        file = huggingface_hub.hf_hub_download(
            source.repository, FILE_NAME, revision=source.revision
        )
        return Path(file)
    except Exception as error:  # The hub raises its HTTP client's errors as well as its own.
        raise InputError(
            f"Could not download the weights of {name} ({type(error).__name__}). "
            f"Without a network, save {_address(source)} as "
            f"{_local_path(source, Path('FOLDER'))} and pass --set model.weights_dir=FOLDER"
        ) from error
