"""The pass from encoded images to whatever a signature needs."""

from dataclasses import replace

import tensorflow as tf

from histoline.serving.defects import measure_cells
from histoline.serving.gradcam import explain
from histoline.serving.guided import saliency
from histoline.serving.network import Head, Members, Stage, pool
from histoline.serving.preprocessing import (
    Batch,
    Images,
    Tensors,
    batch_size,
    in_batches,
    read_batch,
)

IMAGE_BYTES = tf.TensorSpec([None], tf.string, name="image_bytes")
CLASS_INDEX = tf.TensorSpec([None], tf.int64, name="class_index")


class Forward:
    """The members and the head are traced once, and every caller shares them.

    The rest is built for each caller, and only as far as it needs: TensorFlow takes many seconds
    to prune a long chain of unused ops, in a server's first call.
    """

    def __init__(self, members: Members, head: Head) -> None:
        self._members = members
        self._layout: list[Stage] = []
        self._logits, self._attribute, self._stage_tensors = (
            tf.function(each, autograph=False)
            for each in (head.logits, head.attribute, self._trace_stages)
        )

    def classify(self, image_bytes: tf.Tensor) -> Tensors:
        def compute(few: tf.Tensor) -> Tensors:
            batch = read_batch(few, self._members.sizes)
            return self._measure(batch, self._stages(self._members.normalised(batch.images)))

        return in_batches(compute, [image_bytes], batch_size(self._members.sizes))

    def explain(
        self, image_bytes: tf.Tensor, class_index: tf.Tensor, *, guided: bool = False
    ) -> Tensors:
        """What `classify` gives, and the maps. `class_index` -1 asks for the predicted class."""

        def compute(few: tf.Tensor, asked: tf.Tensor) -> Tensors:
            batch = read_batch(few, self._members.sizes)
            images = self._members.normalised(batch.images)
            # A backward pass needs the layers in its own graph.
            stages = self._members.stages(images) if guided else self._stages(images)
            raw = self._measure(batch, stages)
            target = tf.where(asked < 0, tf.argmax(raw["logits"], axis=1), asked)
            weights, parts = self._attribute(raw["pooled"], target)
            raw |= explain(batch, stages, weights, parts) | {"heatmap_class": target}
            raw["peak_cell"] = _at_peak(raw["cells"], raw["heatmap"], batch.transposed)
            if guided:
                raw["saliency"] = saliency(batch, images, raw["pooled"], weights, raw["heatmap"])
            return raw

        # It also holds every layer's output, so it takes one image at a time.
        size = 1 if guided else batch_size(self._members.sizes)
        return in_batches(compute, [image_bytes, class_index], size)

    def _measure(self, batch: Batch, stages: list[Stage]) -> Tensors:
        pooled, sides = pool(stages), tf.cast(batch.sides, tf.float32)
        return {
            "logits": self._logits(pooled),
            "pooled": pooled,
            "cells": measure_cells(batch.images[batch.largest]),
            "sides": tf.stack([tf.reduce_min(sides, 1), tf.reduce_max(sides, 1)], axis=1),
        }

    def _stages(self, images: Images) -> list[Stage]:
        tensors = self._stage_tensors([images[size] for size in self._members.sizes])
        return [replace(stage, **own) for stage, own in zip(self._layout, tensors, strict=True)]

    def _trace_stages(self, images: list[tf.Tensor]) -> list[Tensors]:
        self._layout = self._members.stages(dict(zip(self._members.sizes, images, strict=True)))
        return [{"maps": stage.maps, "pooled": stage.pooled} for stage in self._layout]


def _at_peak(cells: tf.Tensor, heatmap: tf.Tensor, transposed: tf.Tensor) -> tf.Tensor:
    """The heatmap is upright, and the cells are as the model saw the image."""
    _, height, width = heatmap.shape
    peak = tf.argmax(tf.reshape(heatmap, (-1, height * width)), axis=1)
    row, column = peak // width, peak % width
    turned = (2 * column + 1) * height // (2 * width) * width + (2 * row + 1) * width // (
        2 * height
    )
    flat = tf.reshape(cells, (-1, height * width, cells.shape[3]))
    return tf.gather(flat, tf.where(transposed, turned, peak), batch_dims=1)
