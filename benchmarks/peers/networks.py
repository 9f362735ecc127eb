"""Two ensembles in timm, and the reading of images, for the peers."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import timm
import torch

B0, B1 = "tf_efficientnet_b0.ns_jft_in1k", "tf_efficientnet_b1.ns_jft_in1k"
# Each member's weights, how many stages it keeps, and by how much its input shrinks. `usual` is
# paper A's whole networks, and `own` is Histoline's default.
NETWORKS = {
    "usual": ((B0, 6, 1), (B1, 6, 1), ("efficientnet_b2.ra_in1k", 6, 1)),
    "own": ((B0, 5, 1), (B1, 4, 2)),
}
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


class Member(torch.nn.Module):
    """Gives the maps of its first `depth` stages, as Histoline pools them."""

    def __init__(self, name: str, depth: int, shrinking: int) -> None:
        super().__init__()
        self.network = timm.create_model(name, pretrained=True, num_classes=0, exportable=True)
        self._depth, self._shrinking = depth, shrinking
        self._maps: list[torch.Tensor] = []
        for stage in self.network.blocks[2 : 2 + depth]:
            stage[0].bn1.register_forward_hook(lambda _, __, maps: self._maps.append(maps))

    def forward(self, inputs: torch.Tensor) -> list[torch.Tensor]:
        self._maps, network = [], self.network
        if self._shrinking > 1:
            inputs = torch.nn.functional.avg_pool2d(inputs, self._shrinking)
        values = network.bn1(network.conv_stem(inputs))
        for stage in network.blocks[: 1 + self._depth]:
            values = stage(values)
        if self._depth == 6:
            self._maps.append(network.bn2(network.conv_head(values)))
        else:
            last = network.blocks[1 + self._depth][0]
            last.bn1(last.conv_pw(values))
        found, self._maps = self._maps, []
        return found


class Features(torch.nn.Module):
    """The means of the same stages of each member, in the same order."""

    def __init__(self, network: str) -> None:
        super().__init__()
        self.members = torch.nn.ModuleList(Member(*each) for each in NETWORKS[network])
        self.last_maps = torch.nn.Identity()  # All members', joined: the layer for Grad-CAM.
        self.eval().to(memory_format=torch.channels_last)

    def is_last(self) -> torch.Tensor:
        """For each feature, whether it is of a member's last stage."""
        stages = [member(torch.zeros(1, 3, 64, 64)) for member in self.members]
        return torch.cat([torch.full([m.shape[1]], m is own[-1]) for own in stages for m in own])

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        inputs = normalised(images)
        stages = [member(inputs) for member in self.members]
        last = [each[-1] for each in stages]
        means = self.last_maps(torch.cat(last, 1)).mean((2, 3))
        parts = []
        for own, mean in zip(stages, means.split([each.shape[1] for each in last], 1), strict=True):
            parts += [*(maps.mean((2, 3)) for maps in own[:-1]), mean]
        return torch.cat(parts, 1)


class Ensemble(torch.nn.Module):
    """With the linear head that Histoline fitted. `usual` is only timed, and gets a random one."""

    def __init__(self, network: str, head_file: str) -> None:
        super().__init__()
        self.features = Features(network)
        with np.load(head_file) as head:
            self.mean, self.weights = (torch.from_numpy(head[n]) for n in ("mean", "weights"))
        if network == "usual":
            width = self.features(torch.zeros(1, 64, 64, 3)).shape[1]
            self.mean, self.weights = torch.zeros(width), torch.randn(width, self.weights.shape[1])

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return (self.features(images) - self.mean) @ self.weights
