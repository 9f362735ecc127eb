"""The config.json of WSInfer, which QuPath's WSInfer extension reads too."""

import json
from pathlib import Path

from histoline.common.errors import InputError
from histoline.model.export.info import ModelInfo

TRACED_FILE = "torchscript_model.pt"  # What the user makes of the model.
CONFIG_FILE, MODEL_FILE = "config.json", "model.onnx"
ARCHITECTURE = "histoline"


def patch_side(info: ModelInfo) -> int:
    if info.image_size.width != info.image_size.height:
        raise InputError(
            f"WSInfer cuts square patches, and this model learned from {info.image_size} images. "
            "Classify with `histoline slide`, whose GeoJSON is for QuPath."
        )
    return info.image_size.width


def config_of(info: ModelInfo) -> bytes:
    """The model normalises for itself. `Resize` only brings a patch to the model's resolution."""
    side = patch_side(info)
    config = {
        "spec_version": "1.0",
        "architecture": ARCHITECTURE,
        "num_classes": len(info.classes),
        "class_names": info.classes,
        "patch_size_pixels": side,
        "spacing_um_px": info.microns_per_pixel,
        "transform": [{"name": "Resize", "arguments": {"size": side}}, {"name": "ToTensor"}],
    }
    return json.dumps(config, indent=2).encode() + b"\n"


def is_config(file: Path) -> bool:
    try:
        return bool(json.loads(file.read_bytes())["architecture"] == ARCHITECTURE)
    except (ValueError, KeyError, TypeError):
        return False
