"""The pass from encoded images to whatever a signature needs."""

import copy
from dataclasses import replace
from typing import Self

import tensorflow as tf

from histoline.model.decision import OperatingPoint
from histoline.model.ensemble import Ensemble
from histoline.model.explanations.borders import border_excess
from histoline.model.explanations.gradcam import Borders, contenders, explain
from histoline.model.explanations.guided import saliency
from histoline.model.flags.defects import measure_cells
from histoline.model.flags.offsets import measure_colour
from histoline.model.flags.staining import stain_strength
from histoline.model.preprocessing import Batch, Images, Tensors, batch_size, in_batches, read_batch
from histoline.model.stages import Head, Stage, pool

IMAGE_BYTES = tf.TensorSpec([None], tf.string, name="image_bytes")
CLASS_INDEX = tf.TensorSpec([None], tf.int64, name="class_index")


class _TracedMember:
    def __init__(self, member: Ensemble) -> None:
        (self._size,), self._member = member.sizes, member
        self._layout: list[Stage] = []
        self._tensors = tf.function(self._trace, autograph=False)

    def stages(self, images: Images) -> list[Stage]:
        tensors = self._tensors(images[self._size])
        return [replace(stage, **own) for stage, own in zip(self._layout, tensors, strict=True)]

    def _trace(self, images: tf.Tensor) -> list[Tensors]:
        self._layout = self._member.stages({self._size: images})
        return [{"maps": stage.maps, "pooled": stage.pooled} for stage in self._layout]


class Forward:
    """The members and the head are traced once, and every caller shares them.

    The rest is built for each caller, and only as far as it needs: TensorFlow takes many seconds
    to prune a long chain of unused ops, in a server's first call.
    """

    def __init__(self, members: Ensemble, head: Head) -> None:
        self._members, self._traced = members, [_TracedMember(each) for each in members.apart()]
        # One member is one chain of ops, so it takes two smaller batches to keep two cores busy.
        self._half_batch = max(1, batch_size(members.sizes) // 2)
        self._batch_size = batch_size(members.sizes) if self._traced[1:] else self._half_batch
        self._logits, self._attribute = (
            tf.function(each, autograph=False) for each in (head.logits, head.attribute)
        )
        self._borders: Borders = {}

    def with_borders(self, borders: Borders) -> Self:
        """One whose maps are rid of what padding adds. It shares this one's traces."""
        other = copy.copy(self)
        other._borders = borders  # noqa: SLF001
        return other

    def measure_borders(self, image_bytes: tf.Tensor) -> dict[int, tf.Tensor]:
        """For a few images. A covariance has none: its map is no weighted sum of channels."""
        stages = enumerate(self._stages(self._read(image_bytes)[1]))
        return {n: border_excess(stage.maps) for n, stage in stages if not stage.is_covariance}

    def classify(self, image_bytes: tf.Tensor) -> Tensors:
        def compute(few: tf.Tensor) -> Tensors:
            batch, images = self._read(few)
            return self._measure(batch, self._stages(images))

        return in_batches(compute, [image_bytes], self._batch_size)

    def begin(self, image_bytes: tf.Tensor, member: int) -> Tensors:
        """What `classify` gives but the logits, with the features of one member alone."""

        def compute(few: tf.Tensor) -> Tensors:
            batch, images = self._read(few)
            return _appearance(batch) | {"pooled": pool(self._traced[member].stages(images))}

        return in_batches(compute, [image_bytes], self._half_batch)

    def finish(self, image_bytes: tf.Tensor, member: int, begun: tf.Tensor) -> Tensors:
        """All features, and the logits. The images are decoded again, to keep memory bounded."""

        def compute(few: tf.Tensor, own: tf.Tensor) -> Tensors:
            _, images = self._read(few)
            parts = [
                own if place == member else pool(each.stages(images))
                for place, each in enumerate(self._traced)
            ]
            pooled = tf.concat(parts, axis=1)
            return {"pooled": pooled, "logits": self._logits(pooled)}

        return in_batches(compute, [image_bytes, begun], self._batch_size)

    def explain(
        self,
        image_bytes: tf.Tensor,
        class_index: tf.Tensor,
        *,
        guided: bool = False,
        point: OperatingPoint | None = None,
    ) -> Tensors:
        """What `classify` gives, and the maps. `class_index` -1 asks for the predicted class."""

        def compute(few: tf.Tensor, asked: tf.Tensor) -> Tensors:
            batch, images = self._read(few)
            # A backward pass needs the layers in its own graph.
            stages = self._members.stages(images) if guided else self._stages(images)
            raw = self._measure(batch, stages)
            target = tf.where(asked < 0, decided(raw["logits"], point), asked)
            weights, parts = self._attribute_each(raw["pooled"], contenders(raw["logits"], target))
            raw |= explain(batch, stages, weights, parts, self._borders) | {"heatmap_class": target}
            raw["peak_cell"] = _at_peak(raw["cells"], raw["heatmap"], batch.transposed)
            if guided:
                own = weights[:, 0]
                raw["saliency"] = saliency(batch, images, raw["pooled"], own, raw["heatmap"])
            return raw

        # It also holds every layer's output, so it takes one image at a time.
        size = 1 if guided else self._batch_size
        return in_batches(compute, [image_bytes, class_index], size, grows=not guided)

    def _attribute_each(self, pooled: tf.Tensor, classes: tf.Tensor) -> list[tf.Tensor]:
        count, width = classes.shape[1], pooled.shape[1]
        repeated = tf.reshape(tf.tile(pooled, (1, count)), (-1, width))
        found = self._attribute(repeated, tf.reshape(classes, [-1]))
        return [tf.reshape(each, (-1, count, width)) for each in found]

    def _read(self, image_bytes: tf.Tensor) -> tuple[Batch, Images]:
        batch = read_batch(image_bytes, self._members.sizes)
        return batch, self._members.normalised(batch.images)

    def _measure(self, batch: Batch, stages: list[Stage]) -> Tensors:
        pooled = pool(stages)
        return _appearance(batch) | {"pooled": pooled, "logits": self._logits(pooled)}

    def _stages(self, images: Images) -> list[Stage]:
        return [stage for member in self._traced for stage in member.stages(images)]


def decided(logits: tf.Tensor, point: OperatingPoint | None) -> tf.Tensor:
    if point is None:
        return tf.argmax(logits, axis=1)
    is_positive = tf.nn.softmax(logits)[:, point.positive_index] >= point.threshold
    return tf.cast(is_positive if point.positive_index else ~is_positive, tf.int64)


def _appearance(batch: Batch) -> Tensors:
    sides = tf.cast(batch.sides, tf.float32)
    return {
        "cells": measure_cells(batch.images[batch.largest]),
        "stain": stain_strength(batch.images[batch.largest]),
        "colour": measure_colour(batch.images[batch.largest]),
        "sides": tf.stack([tf.reduce_min(sides, 1), tf.reduce_max(sides, 1)], axis=1),
    }


def _at_peak(cells: tf.Tensor, heatmap: tf.Tensor, transposed: tf.Tensor) -> tf.Tensor:
    """The heatmap is upright, and the cells are as the model saw the image."""
    _, height, width = heatmap.shape
    peak = tf.argmax(tf.reshape(heatmap, (-1, height * width)), axis=1)
    row, column = peak // width, peak % width
    turned_row = (2 * column + 1) * height // (2 * width)
    turned = turned_row * width + (2 * row + 1) * width // (2 * height)
    flat = tf.reshape(cells, (-1, height * width, cells.shape[3]))
    return tf.gather(flat, tf.where(transposed, turned, peak), batch_dims=1)
