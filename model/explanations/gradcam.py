"""Grad-CAM without a backward pass through the members.

Pooling is a mean, so a channel's Grad-CAM weight is the gradient of the logit with respect to its
pooled value, which the head alone gives. For an early stage that is its direct contribution.
"""

import itertools
import math
from collections.abc import Mapping

import numpy as np
import tensorflow as tf
from scipy.ndimage import gaussian_filter1d

from histoline.model.heads.dense import Floats
from histoline.model.preprocessing import Batch, Tensors
from histoline.model.stages import Stage

# Input pixels per heatmap cell. Finer grids are speckled, and point at lesions less reliably.
CELL_SIZE = 16
FINE_CELL_SIZE = 8
# In cells. More smoothing points no better, and the map follows the model less closely.
SMOOTHING = 0.75
# Each costs a map of its own.
RIVALS = 7
# Wider, since the strongest of several speckled maps would speckle an even one.
RIVAL_SMOOTHING = 1.5
# In a smaller map, the edge cells are over a third of the image, and cannot be spared.
LEAST_MENDED_SIDE = 11

type Grid = tuple[int, ...]
type Borders = Mapping[int, Floats]  # By a stage's place: its usual `border_excess`.


def contenders(logits: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """[N, K] classes: the target, and then its likeliest rivals."""
    count = logits.shape[1]
    if count <= 2:  # The other class's map is this one's negative, and would add nothing.
        return target[:, None]
    is_target = tf.one_hot(target, count, on_value=True, off_value=False)
    _, rivals = tf.math.top_k(tf.where(is_target, -math.inf, logits), min(RIVALS, count - 1))
    return tf.concat([target[:, None], tf.cast(rivals, target.dtype)], axis=1)


def explain(
    batch: Batch, stages: list[Stage], weights: tf.Tensor, parts: tf.Tensor, borders: Borders
) -> Tensors:
    """The target's maps, from what `Head.attribute` gave for each contender: [N, K, features]."""
    widths = [stage.pooled.shape[1] for stage in stages]
    by_stage = tf.split(weights, widths, 2)
    raw = [stage.weighted_sum(each) for stage, each in zip(stages, by_stage, strict=True)]
    evidence = [tf.reduce_sum(each, axis=2) for each in tf.split(parts, widths, 2)]
    unframed = list(raw)
    for place, excess in borders.items():
        unframed[place] -= stages[place].frame(by_stage[place], excess)
    grid, fine_grid = (_grid(batch, cell) for cell in (CELL_SIZE, FINE_CELL_SIZE))
    levelled = [
        _mend_edges(_levelled(*each), grid) for each in zip(stages, unframed, evidence, strict=True)
    ]
    ends = [number for number, stage in enumerate(stages, start=1) if stage.is_last]
    of_members = [_summed(levelled[a:b], grid) for a, b in itertools.pairwise([0, *ends])]
    of_members = [tf.reshape(each, (-1, weights.shape[1], *grid)) for each in of_members]
    rivals = _best_rival(of_members)
    leads = [each[:, 0] - rival for each, rival in zip(of_members, rivals, strict=True)]
    members = tf.stack([upright(_smoothed(each), batch) for each in leads], axis=1)
    own = _summed([each[:: weights.shape[1]] for each in levelled], fine_grid)
    fine = upright(_smoothed(own - resized(tf.add_n(rivals), fine_grid)), batch)
    # An inner layer is not zero at rest, and its offset can put a whole map below ReLU's cut.
    last = [
        (_with_means(raw[n], evidence[n]) if stage.is_cut else raw[n])[:, 0]
        for n, stage in enumerate(stages)
        if stage.is_last
    ]
    classic = upright(_summed(last, max(tuple(each.shape[1:]) for each in last)), batch)
    return _described(tf.reduce_sum(members, axis=1), members) | {
        "fine_heatmap": stretched(fine),
        "fine_strength": _strength(fine),
        "classic_heatmap": stretched(classic),
        "classic_strength": _strength(classic),
        "stage_evidence": tf.stack([each[:, 0] for each in evidence], axis=1),
    }


def _levelled(stage: Stage, maps: tf.Tensor, evidence: tf.Tensor) -> tf.Tensor:
    """[N * K, h, w], with the stage's evidence as each map's mean, in place of the raw offset."""
    maps = tf.reshape(_with_means(maps, evidence), (-1, *maps.shape[2:]))
    return _mend_corners(maps) if stage.has_hot_corners else maps


def _with_means(maps: tf.Tensor, means: tf.Tensor) -> tf.Tensor:
    return maps + (means - tf.reduce_mean(maps, (2, 3)))[:, :, None, None]


def _best_rival(of_members: list[tf.Tensor]) -> list[tf.Tensor]:
    """From each member's maps [N, K, h, w], its part of the strongest rival's in each cell.

    Tissue that speaks for the target, but more for another class, is no evidence for the target.
    """
    count = of_members[0].shape[1] - 1
    if not count:
        return [tf.zeros_like(each[:, 0]) for each in of_members]
    broad = [_smoothed(each[:, 1:], RIVAL_SMOOTHING) for each in of_members]
    is_best = tf.one_hot(tf.argmax(tf.add_n(broad), axis=1), count, axis=1)
    return [tf.reduce_sum(each * is_best, axis=1) for each in broad]


def stretched(maps: tf.Tensor) -> tf.Tensor:
    """ReLU comes after any sum, so that one stage's evidence against cancels another's for."""
    positive = tf.nn.relu(maps)
    return tf.math.divide_no_nan(positive, tf.reduce_max(positive, (1, 2), keepdims=True))


def upright(maps: tf.Tensor, batch: Batch) -> tf.Tensor:
    """Turns back the maps [N, h, w] of those images that the model saw transposed."""
    if all(size.height == size.width for size in batch.images):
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


def _smoothed(maps: tf.Tensor, width: float = SMOOTHING) -> tf.Tensor:
    """An edge cell counts once, like any other. Repeated beyond the edge, it would draw peaks."""
    down, across = (
        gaussian_filter1d(np.eye(n, dtype="f"), width, mode="mirror") for n in maps.shape[-2:]
    )
    return tf.matmul(tf.matmul(down.T, maps), across)


def _mend_corners(maps: tf.Tensor) -> tf.Tensor:
    """Give each corner cell the mean of its three neighbours."""
    _, height, width = maps.shape
    if min(height, width) < 3:
        return maps
    is_corner = np.zeros((height, width), bool)
    is_corner[:: height - 1, :: width - 1] = True
    ring = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.float32)[:, :, None, None]
    neighbours = tf.nn.conv2d(maps[..., None], ring / 3, strides=1, padding="SAME")[..., 0]
    return tf.where(is_corner, neighbours, maps)


def _mend_edges(maps: tf.Tensor, grid: Grid) -> tf.Tensor:
    """In a stage that is coarser than `grid`, hold each edge cell within the cells just inside it.

    Deep stages see much of the padding, and how they answer to it differs from image to image.
    """
    _, height, width = maps.shape
    if min(height, width) < LEAST_MENDED_SIDE or height >= grid[0]:
        return maps
    inside, rim = maps[:, 1:-1, 1:-1, None], ((0, 0), (1, 1), (1, 1))
    most, negated_least = (
        tf.pad(tf.nn.max_pool2d(each, 3, 1, "SAME")[..., 0], rim, "SYMMETRIC")
        for each in (inside, -inside)
    )
    return tf.maximum(tf.minimum(maps, most), -negated_least)
