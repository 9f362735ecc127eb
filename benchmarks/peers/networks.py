"""Histoline's default members in timm, and the reading of images, for the peers."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import timm
import torch

MEMBERS = (
    "tf_efficientnet_b0.ns_jft_in1k",
    "tf_efficientnet_b1.ns_jft_in1k",
    "efficientnet_b2.ra_in1k",
)
MEAN, DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
HAS_BFLOAT16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
THREADS = ThreadPoolExecutor(torch.get_num_threads())
cv2.setNumThreads(1)  # Images are read side by side.


def read_image(encoded: bytes, size: Sequence[int]) -> np.ndarray:
    """RGB floats in 0..255. `size` is the width and the height."""
    pixels: Any = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR_RGB)
    return cv2.resize(pixels.astype(np.float32), tuple(size))


def read_images(encoded: Sequence[bytes], size: Sequence[int]) -> torch.Tensor:
    return torch.from_numpy(np.stack(list(THREADS.map(lambda e: read_image(e, size), encoded))))


def read_splits(file: str) -> dict[str, tuple[list[bytes], np.ndarray]]:
    rows = [line.split("\t") for line in Path(file).read_text().splitlines()]
    return {
        name: (
            [Path(path).read_bytes() for split, _, path in rows if split == name],
            np.array([int(label) for split, label, _ in rows if split == name]),
        )
        for name in ("train", "validation", "test")
    }


def normalised(images: torch.Tensor) -> torch.Tensor:
    """From [N, height, width, 3] to PyTorch's axes, with the channels still last in memory."""
    return ((images - torch.tensor(MEAN)) / torch.tensor(DEVIATION)).permute(0, 3, 1, 2)


class Features(torch.nn.Module):
    """The means of the same six stages of each member, in the same order."""

    def __init__(self) -> None:
        super().__init__()
        self.members = torch.nn.ModuleList(
            timm.create_model(name, pretrained=True, num_classes=0, exportable=True)
            for name in MEMBERS
        )
        self.last_maps = torch.nn.Identity()  # All members', joined: the layer for Grad-CAM.
        self._early: list[torch.Tensor] = []
        for member in self.members:
            for stage in member.blocks[2:]:
                stage[0].bn1.register_forward_hook(self._keep)
        self.eval().to(memory_format=torch.channels_last)

    def _keep(self, _layer: object, _inputs: object, maps: torch.Tensor) -> None:
        self._early.append(maps.mean((2, 3)))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        self._early, inputs = [], normalised(images)
        last = [member.forward_features(inputs) for member in self.members]
        means = self.last_maps(torch.cat(last, 1)).mean((2, 3))
        parts = []
        for place, own in enumerate(means.split([each.shape[1] for each in last], 1)):
            parts += [*self._early[5 * place : 5 * place + 5], own]
        return torch.cat(parts, 1)


class Ensemble(torch.nn.Module):
    """With the linear head that Histoline fitted."""

    def __init__(self, head_file: str) -> None:
        super().__init__()
        self.features = Features()
        with np.load(head_file) as head:
            self.mean, self.weights = (torch.from_numpy(head[n]) for n in ("mean", "weights"))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return (self.features(images) - self.mean) @ self.weights
