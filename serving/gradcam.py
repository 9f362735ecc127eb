"""Grad-CAM without a backward pass through the members.

Pooling is a mean, so a channel's Grad-CAM weight is the gradient of the logit with respect to its
pooled value, which the head alone gives. For an early stage that is its direct contribution.
"""

import itertools
import math

import numpy as np
import tensorflow as tf
from scipy.ndimage import gaussian_filter1d

from histoline.serving.network import Stage
from histoline.serving.preprocessing import Batch, Tensors

# Input pixels per heatmap cell. Finer grids are speckled, and point at lesions less reliably.
CELL_SIZE = 16
FINE_CELL_SIZE = 8
# In cells. More smoothing points no better, and the map follows the model less closely.
SMOOTHING = 0.75

type Grid = tuple[int, ...]


def explain(batch: Batch, stages: list[Stage], weights: tf.Tensor, parts: tf.Tensor) -> Tensors:
    """The maps for what `Head.attribute` returned, and the sums that they are made of."""
    widths = [stage.pooled.shape[1] for stage in stages]
    by_stage = zip(stages, tf.split(weights, widths, 1), strict=True)
    raw = [stage.weighted_sum(each) for stage, each in by_stage]
    evidence = [tf.reduce_sum(each, axis=1) for each in tf.split(parts, widths, 1)]
    # Each map's level is its stage's evidence. The raw offsets would leave little after ReLU.
    centred = [
        _mend_corners(each + (level - tf.reduce_mean(each, (1, 2)))[:, None, None])
        for each, level in zip(raw, evidence, strict=True)
    ]
    ends = [number for number, stage in enumerate(stages, start=1) if stage.is_last]
    grid, fine_grid = (_grid(batch, cell) for cell in (CELL_SIZE, FINE_CELL_SIZE))
    of_members = [
        _summed(centred[start:end], grid) for start, end in itertools.pairwise([0, *ends])
    ]
    members = tf.stack([upright(_smoothed(each), batch) for each in of_members], axis=1)
    total = tf.reduce_sum(members, axis=1)
    last = [raw[end - 1] for end in ends]
    classic = upright(_summed(last, max(tuple(each.shape[1:]) for each in last)), batch)
    fine = upright(_smoothed(_summed(centred, fine_grid)), batch)
    return _described(total, members) | {
        "fine_heatmap": stretched(fine),
        "fine_strength": _strength(fine),
        "classic_heatmap": stretched(classic),
        "classic_strength": _strength(classic),
        "stage_evidence": tf.stack(evidence, axis=1),
    }


def stretched(maps: tf.Tensor) -> tf.Tensor:
    """ReLU comes after any sum, so that one stage's evidence against cancels another's for."""
    positive = tf.nn.relu(maps)
    return tf.math.divide_no_nan(positive, tf.reduce_max(positive, (1, 2), keepdims=True))


def upright(maps: tf.Tensor, batch: Batch) -> tf.Tensor:
    """Turns back the maps [N, h, w] of those images that the model saw transposed."""
    if batch.largest.height == batch.largest.width:
        return maps
    turned_back = resized(tf.transpose(maps, (0, 2, 1)), tuple(maps.shape[1:]))
    return tf.where(batch.transposed[:, None, None], turned_back, maps)


def resized(maps: tf.Tensor, grid: Grid) -> tf.Tensor:
    if tuple(maps.shape[1:]) == grid:
        return maps
    return tf.image.resize(maps[..., None], grid, antialias=True)[..., 0]


def _strength(maps: tf.Tensor) -> tf.Tensor:
    return tf.nn.relu(tf.reduce_max(maps, (1, 2)))


def _described(total: tf.Tensor, members: tf.Tensor) -> Tensors:
    """The heatmap, with what stretching it to 0..1 hides."""
    heatmap, strength = stretched(total), _strength(total)
    mean, mean_square = (tf.reduce_mean(each, (1, 2)) for each in (heatmap, heatmap * heatmap))
    scaled = tf.math.divide_no_nan(members, strength[:, None, None, None])
    given = tf.nn.relu(tf.reduce_sum(members * tf.cast(total > 0, tf.float32)[:, None], (2, 3)))
    return {
        "heatmap": heatmap,
        "heatmap_strength": strength,
        "heatmap_concentration": tf.nn.relu(
            tf.math.divide_no_nan(mean_square - mean * mean, mean_square)
        ),
        "member_heatmaps": tf.clip_by_value(scaled, 0, 1),
        "member_evidence": members,
        "member_shares": tf.math.divide_no_nan(given, tf.reduce_sum(given, 1, keepdims=True)),
    }


def _grid(batch: Batch, cell_size: int) -> Grid:
    return math.ceil(batch.largest.height / cell_size), math.ceil(batch.largest.width / cell_size)


def _summed(maps: list[tf.Tensor], grid: Grid) -> tf.Tensor:
    """Maps of one size are added first, which saves resizing each."""
    shapes = dict.fromkeys(tuple(each.shape[1:]) for each in maps)
    sums = (tf.add_n([m for m in maps if tuple(m.shape[1:]) == shape]) for shape in shapes)
    return tf.add_n([resized(each, grid) for each in sums])


def _smoothed(maps: tf.Tensor) -> tf.Tensor:
    down, across = (gaussian_filter1d(np.eye(n, dtype="f"), SMOOTHING) for n in maps.shape[1:])
    return tf.matmul(tf.matmul(down, maps), across)


def _mend_corners(maps: tf.Tensor) -> tf.Tensor:
    """Give each corner cell the mean of its three neighbours.

    EfficientNets keep huge activations in a corner cell whatever lies there, which would paint
    the same false hot spot on every image.
    """
    _, height, width = maps.shape
    if min(height, width) < 3:
        return maps
    is_corner = np.zeros((height, width), bool)
    is_corner[:: height - 1, :: width - 1] = True
    ring = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.float32)[:, :, None, None]
    neighbours = tf.nn.conv2d(maps[..., None], ring / 3, strides=1, padding="SAME")[..., 0]
    return tf.where(is_corner, neighbours, maps)
