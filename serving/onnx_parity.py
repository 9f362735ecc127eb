"""Checks an ONNX file, in ONNX Runtime, against the SavedModel that it was made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image
from scipy.special import softmax

from histoline.common.errors import InputError
from histoline.imaging.decode import Picture
from histoline.imaging.synthetic import MAGNIFICATIONS, draw_field
from histoline.model.export.info import ModelInfo
from histoline.model.export.tensors import Arrays, strings
from histoline.serving.session import ModelSession

TOLERANCE = 1e-4
# An embedding is divided by small spreads, and a map by its peak. That magnifies rounding, the
# SavedModel's own too, so these are refused only where rounding cannot be the cause.
WIDER_LIMIT = 1e-3
STEPPED_HEADS = "random_forest", "lightgbm", "svc"

type Pixels = NDArray[np.uint8]  # [N, H, W, 3]


@dataclass(frozen=True)
class Parity:
    """For each batch and each output, every image's difference."""

    batches: list[Arrays]

    def __str__(self) -> str:
        worst = np.concatenate([np.max([*each.values()], axis=0) for each in self.batches])
        apart = int((worst > TOLERANCE).sum())
        words = f"{len(worst)} images agree to {worst.max():.0e}"
        return words + f", {len(worst) - apart} of them to {TOLERANCE:.0e}" * bool(apart)

    def require(self, info: ModelInfo) -> None:
        """Rounding can send one image the other way at a split, a vote or a stain's limit."""
        can_tip = info.head.startswith(STEPPED_HEADS) or info.stain != "none"
        for name, differences in (pair for each in self.batches for pair in each.items()):
            limit = TOLERANCE if name == "probabilities" else WIDER_LIMIT
            if np.sum(differences > limit) > can_tip or not np.isfinite(differences).all():
                raise InputError(
                    f"In ONNX, this model's {name} would differ by {differences.max():.0e}, and "
                    f"the limit is {limit:.0e}. Nothing was written."
                )


def trial_images(info: ModelInfo) -> list[Pixels]:
    """At the training images' size, then larger than any member's, then small and portrait."""
    own, inner = info.image_size, info.input_size
    short, long = sorted((inner.width, inner.height))
    sizes = (own.width, own.height), (long * 7 // 4, short * 5 // 4), (short // 2, long * 3 // 4)
    random = np.random.default_rng(0)
    return [
        np.stack(
            [np.asarray(draw_field(size, m, np.ones(2), None, random)) for m in MAGNIFICATIONS]
        )
        for size in sizes
    ]


def onnx_answers(file: Path, batches: Sequence[Pixels]) -> list[Arrays]:
    """Of either kind of export, under the SavedModel's names."""
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_outputs()]

    def answer(pixels: Pixels) -> Arrays:
        if names != ["logits"]:
            return dict(zip(names, session.run(names, {"pixels": pixels}), strict=True))
        (logits,) = session.run(names, {"images": pixels.transpose(0, 3, 1, 2) / np.float32(255)})
        return {"probabilities": softmax(logits, axis=1)}

    return list(map(answer, batches))


def saved_answers(model: ModelSession, pixels: Pixels) -> Arrays:
    encoded = strings([Picture(Image.fromarray(each)).encoded() for each in pixels])
    maps = model.call("gradcam", {"image_bytes": encoded, "class_index": np.full(len(pixels), -1)})
    return maps | (model.call("pixels", {"pixels": pixels}) if "pixels" in model.signatures else {})


def compare(found: Sequence[Arrays], expected: Sequence[Arrays]) -> Parity:
    return Parity([_differences(*pair) for pair in zip(found, expected, strict=True)])


def _differences(found: Arrays, expected: Arrays) -> Arrays:
    """Relative to an image's largest value where that is above 1, as an embedding's is."""
    if "embedding" in found:  # The first release's models give only its size.
        found = found | {"unfamiliarity": np.sqrt(np.mean(found["embedding"] ** 2, axis=1))}

    def largest(values: NDArray[np.floating]) -> NDArray[np.floating]:
        return np.abs(values).reshape(len(values), -1).max(axis=1)

    return {
        name: largest(values - expected[name]) / np.maximum(largest(expected[name]), 1)
        for name, values in found.items()
        if name in expected
    }
