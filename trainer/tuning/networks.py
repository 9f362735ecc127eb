"""The Keras models that gradient descent trains."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import layers

from histoline.model.backbones.building import leaves
from histoline.model.backbones.folding import run_folded
from histoline.model.ensemble import Ensemble, Member
from histoline.model.hardware import has_one_thread_per_op
from histoline.model.heads.dense import DenseHead, Floats
from histoline.model.pooling import pool_maps
from histoline.settings.recipe import TrainingSettings

HIDDEN_UNITS = {"softmax": (), "coarse": (256,), "fine_grained": (1024, 512, 256)}
DROPOUT = 0.25
# Keras's 0.99 and above would leave the statistics behind in a training of few steps.
MOMENTUM = 0.9
EPSILON = 1e-5


@dataclass(frozen=True)
class Start:
    """From the frozen members' features: their statistics, and perhaps a linear head's weights."""

    mean: Floats
    deviation: Floats
    weights: Floats | None = None

    def arrays(self) -> list[Floats]:
        return [each for each in (self.mean, self.deviation, self.weights) if each is not None]


class NeuralHead(keras.Model):
    """Standardises pooled features, and maps them to logits, in float32 under any precision."""

    def __init__(self, kind: str, class_count: int, start: Start, *, adapts: bool = False) -> None:
        super().__init__(dtype="float32")
        self.standardise = layers.BatchNormalization(
            momentum=MOMENTUM, epsilon=EPSILON, center=False, scale=False, dtype="float32"
        )
        hidden = [layers.Dense(units, "relu", dtype="float32") for units in HIDDEN_UNITS[kind]]
        self.dropouts = [layers.Dropout(DROPOUT, dtype="float32") for _ in hidden]
        last = layers.Dense(class_count, kernel_initializer="zeros", dtype="float32")
        self.dense = [*hidden, last]
        self(keras.Input(start.mean.shape, dtype="float32"))
        self.standardise.set_weights([start.mean, start.deviation**2])
        self.standardise.trainable = adapts
        if start.weights is not None and not hidden:
            self.dense[0].kernel.assign(start.weights * _root(start.deviation**2))

    def call(self, pooled: Any, training: bool = False) -> Any:
        values = self.standardise(pooled, training=training)
        for layer, dropout in zip(self.dense, self.dropouts, strict=False):
            values = dropout(layer(values), training=training)
        return self.dense[-1](values)

    def penalised(self) -> list[keras.Variable]:
        return [layer.kernel for layer in self.dense]

    def compiled_head(self) -> DenseHead:
        mean, variance = self.standardise.get_weights()
        (first, bias), *rest = (tuple(layer.get_weights()) for layer in self.dense)
        return DenseHead(mean, [(first / _root(variance), bias), *rest])


class WholeNetwork(keras.Model):
    """The members and a head, from an image at each of the ensemble's sizes to logits."""

    def __init__(
        self, ensemble: Ensemble, head: str, classes: int, start: Start, settings: TrainingSettings
    ) -> None:
        super().__init__(autocast=False)
        self._ensemble = ensemble
        self._trains_norm = tuple(trains_batch_norm(each, settings) for each in ensemble.members)
        self.members = [member.build() for member in ensemble.members]
        for model, trains_norm in zip(self.members, self._trains_norm, strict=True):
            unfreeze(model, settings.unfreeze, batch_norm=trains_norm)
        keras.utils.set_random_seed(settings.seed)
        # Features that start from nothing, or whose batch norm moves, have no lasting statistics.
        self.head = NeuralHead(head, classes, start, adapts=any(self._trains_norm))
        self.built = True

    def call(self, images: Any, training: bool = False) -> Any:
        # A single member is one chain of ops. Two halves of the batch keep two cores busy.
        is_chain = len(self.members) == 1 and self._can_fold(0)
        if training and is_chain and images[0].shape[0] > 1 and has_one_thread_per_op():
            half = images[0].shape[0] // 2
            parts = [(images[0][:half],), (images[0][half:],)]
        else:
            parts = [images]
        pooled = keras.ops.concatenate([self._pooled(each, training) for each in parts])
        return self.head(pooled, training=training)

    def _pooled(self, images: Any, training: bool) -> Any:
        by_size = dict(zip(self._ensemble.sizes, images, strict=True))
        pooled = []
        for place, member in enumerate(self._ensemble.members):
            model, inputs = self.members[place], by_size[member.size]
            if self._can_fold(place):
                outputs = run_folded(model, inputs, learns=True)
            else:
                outputs = model(inputs, training=training and self._trains_norm[place])
            pooled += [pool_maps(*each) for each in member.chosen_maps(outputs)]
        return keras.ops.concatenate(pooled, axis=1)

    def _can_fold(self, place: int) -> bool:
        """Folded, a plug-in's own layers would not be told that their batch norm is frozen."""
        is_built_in = self._ensemble.members[place].weights.origin != "plug-in"
        return is_built_in and not self._trains_norm[place] and self.compute_dtype == "float32"

    def penalised(self) -> list[keras.Variable]:
        return self.head.penalised()


def trains_batch_norm(member: Member, settings: TrainingSettings) -> bool:
    """Pretrained statistics beat those of a small batch. Random weights come with none."""
    if settings.batch_norm == "auto":
        return bool(settings.unfreeze) and member.weights.origin == "random"
    return bool(settings.unfreeze) and settings.batch_norm == "trained"


def unfreeze(model: keras.Model, count: int | str, *, batch_norm: bool) -> None:
    """Lets the top `count` layers with weights train. Batch norms do not count towards that."""
    left = np.inf if isinstance(count, str) else count
    model.trainable = True
    for layer in reversed(leaves(model)):
        is_norm = isinstance(layer, layers.BatchNormalization)
        layer.trainable = left > 0 and (batch_norm or not is_norm)
        if is_norm:
            layer.momentum = MOMENTUM
        elif layer.weights:
            left -= 1


def _root(variance: Floats) -> Floats:
    return np.sqrt(variance + np.float32(EPSILON))[:, None]
