"""The ops that have no ONNX counterpart, or a slow one, each in terms of ops that have."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tf2onnx.graph_builder import GraphBuilder

from histoline.model.onnx.resizing import resized_planes
from histoline.model.onnx.stored import Node

# Jacobi's method gains digits quadratically. Four sweeps reach float32's own error.
JACOBI_SWEEPS = 4


def _resized(_: Node, maps: tf.Tensor, size: tf.Tensor, *__: tf.Tensor) -> tf.Tensor:
    """`tf.image.resize(antialias=True)`, of maps [N, h, w, 1]."""
    (_, height, width, _), (rows, columns) = maps.shape, map(int, tf.get_static_value(size))
    planes = resized_planes(tf.reshape(maps, (-1, height, width)), rows, columns)
    return tf.reshape(planes, (-1, rows, columns, 1))


def _mean(node: Node, values: tf.Tensor, axes: tf.Tensor) -> tf.Tensor:
    """Rows first. ONNX Runtime adds a map's cells one by one, and that loses a digit."""
    is_of_map = values.shape.rank == 4 and np.array_equal(tf.get_static_value(axes), (1, 2))
    if is_of_map and values.shape[1] * values.shape[2] > 256:
        values = tf.nn.avg_pool2d(values, (1, values.shape[2]), 1, "VALID")
    return tf.reduce_mean(values, axes, keepdims=node.attr["keep_dims"].b)


def _reversed(_: Node, values: tf.Tensor, axes: tf.Tensor) -> tf.Tensor:
    for axis in map(int, tf.get_static_value(axes)):
        values = tf.gather(values, np.arange(values.shape[axis])[::-1], axis=axis)
    return values


def _broadcast_axes(_: Node, *shapes: tf.Tensor) -> list[tf.Tensor]:
    """The axes that a gradient is summed over. An unknown side is the batch's, which stays."""
    sides = [_known_sides(each) for each in shapes]
    rank = max(map(len, sides))
    padded = [[1] * (rank - len(each)) + each for each in sides]
    return [tf.constant([n for n in range(rank) if each[n] == 1], tf.int32) for each in padded]


def _known_sides(shape: tf.Tensor) -> list[int | None]:
    if shape.op.type == "Shape":
        return shape.op.inputs[0].shape.as_list()
    return tf.get_static_value(shape).tolist()


def _eigen(_: Node, matrix: tf.Tensor) -> list[tf.Tensor]:
    """Of one small symmetric matrix, in rising order, by Jacobi's rotations."""
    matrix = _summed_finely(matrix)
    unit = np.eye(side := matrix.shape[0], dtype=np.float32)
    vectors = tf.constant(unit)
    for p, q in list(zip(*np.triu_indices(side, 1), strict=True)) * JACOBI_SWEEPS:
        angle = tf.atan(2 * matrix[p, q] / _not_zero(matrix[p, p] - matrix[q, q])) / 2
        plane, spin = np.diag(unit[p] + unit[q]), np.outer(unit[q], unit[p])
        turn = unit - plane + tf.cos(angle) * plane + tf.sin(angle) * (spin - spin.T)
        matrix, vectors = tf.transpose(turn) @ matrix @ turn, vectors @ turn
    negated, order = tf.math.top_k(-tf.reduce_sum(matrix * unit, 0), side)
    return [-negated, tf.gather(vectors, order, axis=1)]


def _summed_finely(products: tf.Tensor) -> tf.Tensor:
    """Macenko's `rows.T @ rows` again, about the mean. A plain sum blurs the weaker stain."""
    rows = products.op.inputs[0]
    middle = tf.reduce_mean(rows, 0, keepdims=True)
    offsets, count = rows - middle, tf.cast(tf.shape(rows)[0], tf.float32)
    mixed = tf.reduce_sum(offsets, 0)[:, None] * middle
    small = tf.matmul(offsets, offsets, transpose_a=True) + mixed + tf.transpose(mixed)
    return small + count * tf.transpose(middle) * middle


def _not_zero(value: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.abs(value) > 1e-20, value, 1e-20)


def _summed_by_slot(_: Node, values: tf.Tensor, slots: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    flat, places = tf.reshape(values, [-1]), tf.reshape(slots, (-1, 1))
    return tf.tensor_scatter_nd_add(tf.zeros([count], values.dtype), places, flat)


def _scatter_elements(graph: Any, node: Any, *_: object) -> None:
    """In place of ScatterND, whose updates of one slot may run at once."""
    zeros, places, values = node.input
    flat = GraphBuilder(graph).make_squeeze({"data": places, "axes": [1]})
    graph.replace_inputs(node, [zeros, flat, values])
    node.type = "ScatterElements"
    node.set_attr("reduction", "add")


def _top(_: Node, values: tf.Tensor, count: tf.Tensor) -> list[tf.Tensor]:
    """A branch that is not chosen runs all the same, and may have no values to choose from."""
    if values.shape[-1] is None:
        values = tf.concat([values, tf.fill([*values.shape[:-1], 1], -np.inf)], axis=-1)
    return list(tf.math.top_k(values, count))


def _where(_: Any, node: Any, *__: object) -> None:
    """tf2onnx would multiply by the condition, and let through a NaN that is not chosen."""
    node.type = "Where"


def _unchanged(_: Node, values: tf.Tensor, *__: tf.Tensor) -> tf.Tensor:
    return values


PASS_ON = "Identity", "EnsureShape", "StopGradient", "ReadVariableOp", "TensorListFromTensor"
SUBSTITUTES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(PASS_ON, _unchanged),
    "ScaleAndTranslate": _resized,
    "Mean": _mean,
    "TopKV2": _top,
    "ReverseV2": _reversed,
    "BroadcastGradientArgs": _broadcast_axes,
    "SelfAdjointEigV2": _eigen,
    "UnsortedSegmentSum": _summed_by_slot,
    "ZerosLike": lambda _, values: values * 0,  # A TorchScript trace would fix the shape.
    "ReluGrad": lambda _, slopes, values: slopes * tf.cast(values > 0, slopes.dtype),
}
# For tf2onnx, by the TensorFlow op: a function that changes its node, and further arguments.
HANDLERS: dict[str, Any] = {"TensorScatterAdd": (_scatter_elements, []), "SelectV2": (_where, [])}
