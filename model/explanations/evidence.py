"""A map on the scale that all images share, and the words that describe it."""

import math
from dataclasses import dataclass

import numpy as np

from histoline.imaging.overlay import Heatmap

# Of the class's typical strength.
WEAK_STRENGTH = 0.5
# Below this, the evidence covers the equivalent of three quarters of the image or more.
EVEN_CONCENTRATION = 0.25
# Where the typical strength lies in a palette. The rest is for stronger evidence.
TYPICAL_LEVEL = 2 / 3


@dataclass(frozen=True)
class ScaledMap:
    values: Heatmap  # 1 is the class's typical strength.
    # A model that gives no typical strength only tells whether a map is weak.
    is_measured: bool = True

    @property
    def strength(self) -> float | None:
        return float(self.values.max()) if self.is_measured else None

    @property
    def levels(self) -> Heatmap:
        """In 0..1. They near the top without a cut, which would paint a strong map flat."""
        return np.tanh(math.atanh(TYPICAL_LEVEL) * self.values)

    @property
    def is_weak(self) -> bool:
        return bool(self.values.max() <= WEAK_STRENGTH)

    @property
    def is_even(self) -> bool:
        return bool(self.values.mean() ** 2 > (1 - EVEN_CONCENTRATION) * np.mean(self.values**2))

    @property
    def peaks_in_a_corner(self) -> bool:
        is_peak = self.values == self.values.max()
        corners = is_peak[[0, 0, -1, -1], [0, -1, 0, -1]]
        return bool(min(is_peak.shape) > 2 and corners.sum() == is_peak.sum())

    def describe(self, class_name: str) -> str:
        if not self.values.any():
            return f"No evidence for {class_name}"
        if self.is_weak:
            kind = f"Weak evidence for {class_name}"
        else:
            kind = f"{'Even' if self.is_even else 'Focal'} evidence for {class_name}"
        if self.strength is None:
            return f"{kind}, on a scale of its own"
        return f"{kind}, at {max(self.strength, 0.01):.0%} of the typical strength"
