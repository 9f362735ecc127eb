"""The members, side by side: images in, feature maps out.

These hold names only, so Beam can send them to workers, which build the networks once each.
"""

import functools
import gc
import hashlib
import math
from pathlib import Path
from typing import Any, Literal, Self

import keras
import tensorflow as tf
from pydantic import BaseModel, Field

from histoline.common.arrays import read_arrays
from histoline.model.backbones.building import build_backbone, leaves
from histoline.model.backbones.folding import run_folded
from histoline.model.backbones.registry import Backbone
from histoline.model.backbones.vit.layers import Block
from histoline.model.backbones.weights import Weights, backbone_with
from histoline.model.export.info import Size
from histoline.model.hardware import has_quick_bfloat16
from histoline.model.pooling import COVARIANCE_CHANNELS, feature_count, pool_maps
from histoline.model.preprocessing import Batch, Images, Tensors, map_images
from histoline.model.stages import Stage, pool, with_views
from histoline.model.stain_normalisation import normalise_stain

KEPT_NETWORKS = 8  # From one ensemble to the next.
_BUILT_TRANSFORMERS: set[Weights] = set()


class Member(BaseModel, frozen=True):
    name: str
    size: Size
    weights: Weights
    stages: Literal["all", "last"] = "all"
    pooling: Literal["mean", "covariance"] = "mean"
    tuned: Path | None = None  # Fine-tuned weights, which replace the first ones.
    # Left out where unset, so that the first release's models keep their fingerprints.
    depth: int | None = Field(None, exclude_if=lambda depth: depth is None)

    @property
    def backbone(self) -> Backbone:
        return backbone_with(self.name, self.weights).cut(self.depth)

    @property
    def is_cut(self) -> bool:
        return self.depth not in (None, len(backbone_with(self.name, self.weights).stages))

    def build(self) -> keras.Model:
        height, width = self.size.height, self.size.width
        model = build_backbone(self.backbone, self.weights, height, width, self.depth)
        if self.tuned:
            model.set_weights(read_arrays(self.tuned))
        return model

    def chosen_maps(self, outputs: Any) -> list[tuple[Any, bool]]:
        """Those of the model's outputs that are pooled, each with whether by its covariance."""
        outputs, narrow = keras.tree.flatten(outputs), len(self.backbone.bottlenecks)
        pairs = outputs[: narrow if self.pooling == "covariance" else 0]
        means = self._averaged(outputs[narrow:])
        return [(m[..., :COVARIANCE_CHANNELS], True) for m in pairs] + [(m, False) for m in means]

    def widths(self) -> dict[str, int]:
        """Each pooled stage's name, and its number of features."""
        backbone, outputs = self.backbone, frozen_model(self).outputs
        stages = backbone.stages or [f"output_{n}" for n in range(len(outputs))]
        names = [f"covariance_before_{each}" for each in backbone.bottlenecks]
        names = names if self.pooling == "covariance" else []
        stages = [each or "last" for each in stages] + ["class_token"] * bool(backbone.patch)
        names += self._averaged(stages)
        return {
            f"{self.name}/{name}": feature_count(maps.shape[-1], is_covariance)
            for name, (maps, is_covariance) in zip(names, self.chosen_maps(outputs), strict=True)
        }

    def _averaged[Each](self, stages: list[Each]) -> list[Each]:
        return stages if self.stages == "all" else stages[-1 - self.backbone.embeds_patches :]


class Ensemble(BaseModel, frozen=True):
    members: tuple[Member, ...]
    stain: str = "none"
    views: int = 1
    # The stored features may be computed in bfloat16. The export never is.
    allows_bfloat16: bool = False

    @property
    def sizes(self) -> list[Size]:
        return list(dict.fromkeys(member.size for member in self.members))

    @property
    def width(self) -> int:
        return sum(self.widths().values())

    @property
    def is_tuned(self) -> bool:
        return any(member.tuned for member in self.members)

    def of(self, *members: Member) -> Self:
        return self.model_copy(update={"members": members})

    def apart(self) -> list[Self]:
        return [self.of(member) for member in self.members]

    def columns_of(self, part: "Ensemble") -> slice:
        """Where the features of `part` are, whose members are neighbours here."""
        start = self.of(*self.members[: self.members.index(part.members[0])]).width
        return slice(start, start + part.width)

    @property
    def feature_dtype(self) -> tf.DType:
        """Settled by each process, since Beam's workers may have other CPUs."""
        is_coarse = self.allows_bfloat16 and not self.is_tuned and has_quick_bfloat16()
        return tf.bfloat16 if is_coarse else tf.float32

    def fingerprint(self) -> str:
        """Of the settings and weights. It leaves out the graphs, which an upgrade may change."""
        paths = {"__all__": {"weights": {"file", "computation"}, "tuned": True}}
        left_out: Any = {"members": paths, "allows_bfloat16": True}
        tuned = [member.tuned and member.tuned.name for member in self.members]
        described = f"{self.model_dump_json(exclude=left_out)}{tuned}"
        return hashlib.sha256(described.encode()).hexdigest()

    def normalised(self, images: Images) -> Images:
        return {size: normalise_stain(images[size], self.stain) for size in self.sizes}

    def stages(self, normalised: Images, dtype: tf.DType = tf.float32) -> list[Stage]:
        views = {size: with_views(normalised[size], self.views) for size in self.sizes}
        stages = []
        for member in self.members:
            outputs = run_folded(frozen_model(member), views[member.size], dtype=dtype)
            chosen = member.chosen_maps(outputs)
            own = {"has_hot_corners": member.backbone.has_hot_corners, "is_cut": member.is_cut}
            for number, (maps, is_covariance) in enumerate(chosen, start=1):
                each_view = pool_maps(maps, is_covariance)
                pooled = tf.reshape(each_view, (self.views, -1, each_view.shape[1]))
                mean, is_last = tf.reduce_mean(pooled, 0), number == len(chosen)
                stages.append(Stage(maps, mean, is_last, self.views, is_covariance, **own))
        return stages

    def pooling_function(self) -> tf.types.experimental.ConcreteFunction:
        """From encoded images to each member's features, by its name."""

        def compute(batch: Batch) -> Tensors:
            images, dtype = self.normalised(batch.images), self.feature_dtype
            return {
                each.name: _pooling(self.of(each), dtype, frozen_model(each))(images[each.size])
                for each in self.members
            }

        @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
        def pooled(image_bytes: tf.Tensor) -> Tensors:
            return map_images(compute, image_bytes, self.sizes)

        return pooled.get_concrete_function()

    def widths(self) -> dict[str, int]:
        return {name: width for member in self.members for name, width in member.widths().items()}

    def multiply_adds(self) -> int:
        """In the members' convolutions and transformer blocks, for one image."""
        layers = (layer for member in self.members for layer in leaves(frozen_model(member)))
        return self.views * sum(map(_multiply_adds, layers))


def _multiply_adds(layer: keras.Layer) -> int:
    if isinstance(layer, Block):
        return layer.multiply_adds()
    return sum(
        math.prod(kernel.shape) * math.prod(layer.output.shape[1:3])
        for kernel in layer.weights
        if len(kernel.shape) == 4 and hasattr(layer, "output")
    )


# It must hold a whole ensemble: TensorFlow fails a trace that builds a network for the second time.
@functools.lru_cache(maxsize=32)
def frozen_model(member: Member) -> keras.Model:
    """Shared, so never to be trained."""
    if member.weights.transformer:
        _BUILT_TRANSFORMERS.add(member.weights)
    with tf.init_scope():
        return member.build()


def make_room_for(ensemble: Ensemble) -> None:
    """A sweep would otherwise keep the networks that it has met: gigabytes for a transformer."""
    is_full = frozen_model.cache_info().currsize > KEPT_NETWORKS + len(ensemble.members)
    if is_full or _BUILT_TRANSFORMERS - {member.weights for member in ensemble.members}:
        _BUILT_TRANSFORMERS.clear()
        frozen_model.cache_clear()
        _pooling.cache_clear()
        gc.collect()


@functools.lru_cache(maxsize=8)
def _pooling(
    alone: Ensemble, dtype: tf.DType, _network: keras.Model
) -> tf.types.experimental.PolymorphicFunction:
    """Traced once, for the member's key in the cache and for every ensemble that has it.

    A trace fails once its network's variables are gone, so the network is part of the key.
    """
    (size,) = alone.sizes
    return tf.function(
        lambda images: pool(alone.stages({size: images}, dtype)),
        input_signature=[tf.TensorSpec((None, size.height, size.width, 3))],
        autograph=False,
    )
