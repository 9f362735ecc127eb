"""Finds background, blur, dark spots and pen marks, in each cell of the heatmap's grid."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import tensorflow as tf

from histoline.model.explanations.gradcam import CELL_SIZE
from histoline.model.heads.dense import Floats

# For each defect, the share of an image's cells that flags the image. Fat is mostly empty too.
FLAGGED_SHARES = {"background": 0.9, "blur": 0.5, "dark": 0.02, "pen": 0.02}
# Bare glass is bright, grey and flat, in levels of 0 to 255.
GLASS_LIGHTNESS, GLASS_COLOUR, GLASS_DEVIATION = 120, 20, 5
MEASURES = "is_glass", "sharpness", "darkness", "green", "blue"
# The Laplacian, then the differences down and across.
EDGE_KERNELS = np.array(
    [
        [[0, 1, 0], [1, -4, 1], [0, 1, 0]],
        [[0, -1, 0], [0, 0, 0], [0, 1, 0]],
        [[0, 0, 0], [-1, 0, 1], [0, 0, 0]],
    ],
    np.float32,
).transpose(1, 2, 0)[:, :, None]


def measure_cells(images: tf.Tensor) -> tf.Tensor:
    """From RGB [N, height, width, 3] in 0..255 to [N, h, w, MEASURES]."""
    grey = tf.nn.conv2d(images, np.full((1, 1, 3, 1), 1 / 3, np.float32), 1, "VALID")
    padded = tf.pad(grey, ((0, 0), (1, 1), (1, 1), (0, 0)), "SYMMETRIC")
    edges = tf.nn.conv2d(padded, EDGE_KERNELS, 1, "VALID")
    colours, squares, energies = (
        tf.nn.avg_pool2d(each, CELL_SIZE, CELL_SIZE, "SAME")
        for each in (images, grey * grey, edges * edges)
    )
    lightness = tf.reduce_max(colours, 3)
    colour = lightness - tf.reduce_min(colours, 3)
    deviation = tf.sqrt(tf.nn.relu(squares[..., 0] - tf.reduce_mean(colours, 3) ** 2))
    is_glass = (
        (deviation < GLASS_DEVIATION) & (colour < GLASS_COLOUR) & (lightness > GLASS_LIGHTNESS)
    )
    # Fine detail over coarse detail, so that a pale stain is not taken for blur.
    fine, down, across = tf.unstack(tf.nn.avg_pool2d(energies, 3, 1, "SAME"), axis=3)
    sharpness = tf.sqrt(tf.nn.relu(fine) / (down + across + 4))
    # Crowded nuclei are dark as well, but keep their colour and their texture.
    darkness = 1 - (lightness + colour + 4 * deviation) / 255
    red, green, blue = tf.unstack(tf.math.log(colours + 10), axis=3)
    return tf.stack(
        [tf.cast(is_glass, tf.float32), sharpness, darkness, green - red, blue - red], 3
    )


@dataclass(frozen=True)
class DefectLimits:
    """Set past what the training images show, so that no stain is taken for ink."""

    sharpness: float
    darkness: float
    green: float
    blue: float
    red: float = math.inf

    @classmethod
    def of(cls, cells: Floats) -> Self:
        is_glass, sharpness, *others = cells.reshape(-1, len(MEASURES)).T
        low, usual = np.quantile(
            sharpness if is_glass.all() else sharpness[is_glass == 0], (0.02, 0.5)
        )
        darkness, green, blue, red = (float(np.quantile(c, 0.995)) for c in (*others, -others[2]))
        return cls(
            sharpness=float(min(low, 0.65 * usual)),
            darkness=max(0.72, darkness + 0.04),
            green=max(0.0, green) + 0.15,
            blue=max(0.35, blue) + 0.25,
            red=max(0.6, red) + 0.25,
        )

    def find(self, cells: tf.Tensor) -> tf.Tensor:
        """From [..., MEASURES] to whether each cell has each defect. It has at most one."""
        glass, sharpness, darkness, green, blue = tf.unstack(cells, len(MEASURES), axis=-1)
        is_glass = glass > 0
        is_dark = darkness > self.darkness
        is_foreign = (green > self.green) | (blue > self.blue) | (-blue > self.red)
        is_pen = is_foreign & ~is_dark & ~is_glass
        is_blurred = (sharpness < self.sharpness) & ~(is_glass | is_dark | is_pen)
        return tf.stack([is_glass, is_blurred, is_dark, is_pen], axis=-1)

    def flags(self, cells: tf.Tensor) -> dict[str, tf.Tensor]:
        found = tf.reduce_mean(tf.cast(self.find(cells), tf.float32), (1, 2))
        shares = dict(zip(FLAGGED_SHARES, tf.unstack(found, axis=1), strict=True))
        # Blur is a share of the tissue, where there is enough of that to tell.
        shares["blur"] /= tf.maximum(1 - shares["background"], 0.25)
        return {name: shares[name] >= least for name, least in FLAGGED_SHARES.items()}
