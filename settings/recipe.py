"""The settings that decide what is trained, and how. Light enough to check before TensorFlow."""

import contextlib
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from histoline.model.backbones.registry import BACKBONES
from histoline.model.heads.kinds import HEADS, NEURAL_HEADS
from histoline.settings.base import Settings, Share, snake_case
from histoline.settings.members import MemberSettings

type HeadName = Literal[*HEADS, "trained"]  # type: ignore[valid-type]
type NeuralHead = Literal[*NEURAL_HEADS]  # type: ignore[valid-type]


class ModelSettings(MemberSettings):
    head: Annotated[HeadName, BeforeValidator(snake_case)] = "linear"
    """The classifier on the pooled features."""
    refit: bool = True
    """Fits the `linear` head again, on the training and validation images together."""
    invariance: Annotated[float, Field(ge=0, le=100)] = 0.3
    """How hard the `linear` head ignores stain, focus, scale and compression. 0 turns it off."""
    fast_agreement: Annotated[float, Field(ge=0.5, le=1)] = 0.995
    """How often `fast` must agree with the ensemble on held-out images. 1 turns early exit off."""


def _layer_count(value: object) -> object:
    if value != "all" and not str(value).isdecimal():
        raise ValueError("give the number of top layers to train, 0 for none, or `all`")
    return value


def _rate(value: object) -> object:
    with contextlib.suppress(ValueError):
        if value == "auto" or 0 < float(str(value)) <= 1:
            return value
    raise ValueError("give a number above 0 and up to 1, or `auto`")


class TrainingSettings(Settings):
    """For gradient descent, but the seed, which every random choice in training follows."""

    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """For shuffling, dropout, random weights, a random forest and LightGBM."""
    unfreeze: Annotated[int | Literal["all"], BeforeValidator(_layer_count)] = 0
    """How many top layers of each backbone train. Weightless ones and batch norms do not count."""
    mode: Literal["joint", "separate"] = "joint"
    """`separate` trains each backbone alone, and then fits `model.head` on them all."""
    head: Annotated[NeuralHead, BeforeValidator(snake_case)] = "softmax"
    """The neural head through which the backbones train."""
    batch_norm: Literal["auto", "frozen", "trained"] = "auto"
    """In the unfrozen layers. `auto` trains it only from random weights."""
    epochs: Annotated[int, Field(ge=1, le=10_000)] = 10
    """The most passes over the training images."""
    batch_size: Annotated[int, Field(ge=2, le=65_536)] = 16
    """The images in one step, shared among all devices."""
    learning_rate: Annotated[float | Literal["auto"], BeforeValidator(_rate)] = 1e-4
    """Adam's learning rate, before the schedule. `auto` suits it to the kind of network."""
    schedule: Literal["cosine", "plateau", "paper_a", "constant"] = "cosine"
    """`plateau`: times 0.3 after two epochs with no gain. `paper_a`: times 1 - 0.5/epoch."""
    warmup: Annotated[float, Field(ge=0, le=1)] = 0
    """The share of all steps over which the rate first rises from zero."""
    averaging: bool = False
    """Validates and keeps the mean of the weights over an epoch, and not those at its end."""
    keep: Literal["best", "last"] = "best"
    """The epoch whose weights are kept. `best` is the one with the lowest validation loss."""
    fall_back: bool = True
    """Keeps the frozen backbones, where fine-tuning them scores lower in validation."""
    patience: Annotated[int, Field(ge=1)] | None = 5
    """Stops after this many epochs with no lower validation loss. `null` never stops early."""
    l2: Annotated[float, Field(ge=0)] = 1e-4
    """The L2 penalty on a neural head's weights."""
    precision: Literal["auto", "float32", "mixed_float16", "mixed_bfloat16"] = "auto"
    """`auto` is `mixed_float16` on a GPU, and otherwise `float32`."""


class AugmentationSettings(Settings):
    mode: Annotated[Literal["none", "static", "on_the_fly"], BeforeValidator(snake_case)] = "none"
    """`static` stores altered copies once. `on_the_fly` alters each image anew in each epoch."""
    copies: Annotated[int, Field(ge=1, le=100)] = 2
    """The number of static copies of each training image."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """A static copy depends only on this, the other augmentation settings and the pixels."""
    crop: Annotated[int, Field(ge=96, le=2048)] | None = None
    """Trains on random squares of this side from any larger input, which bounds the memory."""
    flips: bool = True
    """Flips images at random."""
    rotation: Annotated[float, Field(ge=0, le=180)] = 180
    """The largest rotation either way, in degrees."""
    shear: Annotated[float, Field(ge=0, le=45)] = 0
    """The largest shear either way, in degrees."""
    shift: Share = 0
    """The largest shift either way, as a share of the side."""
    zoom: Annotated[float, Field(ge=0, le=0.9)] = 0.1
    """The largest change of scale either way, as a share."""
    brightness: Annotated[float, Field(ge=0, le=0.9)] = 0
    """The largest change of brightness either way, as a share."""
    stain: Annotated[float, Field(ge=0, le=0.9)] = 0
    """The largest change either way in haematoxylin and in eosin, as a share."""

    colour: Annotated[float, Field(ge=0, le=0.9)] = 0
    """Imitates other scanners: each colour's optical density changes by up to e to this power."""
    focus: Annotated[float, Field(ge=0, le=1)] = 0
    """The most blurring or sharpening. 1 is a Gaussian blur of one pixel."""

    @property
    def count(self) -> int:
        """Of the stored copies of each training image."""
        return self.copies if self.mode == "static" else 0


class Recipe(Settings):
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    augmentation: AugmentationSettings = AugmentationSettings()

    @property
    def head(self) -> str:
        """The kind of head that is served."""
        return self.training.head if self.model.head == "trained" else self.model.head

    @property
    def invariance(self) -> float:
        return self.model.invariance if self.head == "linear" else 0

    @property
    def trains_on_images(self) -> bool:
        """Otherwise the cached features are all that training needs."""
        return bool(self.training.unfreeze) or self.augmentation.mode == "on_the_fly"

    @property
    def keeps_trained_head(self) -> bool:
        """The head that was trained on images is served, and no other is fitted after it."""
        is_joint = self.training.mode == "joint" or len(self.model.members) == 1
        return self.trains_on_images and is_joint and self.head in NEURAL_HEADS

    @property
    def has_frozen_start(self) -> bool:
        """Members are fine-tuned, and would be of use as they are."""
        starts = map(self.model.weights_of, self.model.members)
        return bool(self.training.unfreeze) and "random" not in starts

    @property
    def can_crop(self) -> bool:
        """A transformer's weights, and perhaps a plug-in's, suit one size alone."""
        is_resizable = self.model.input == "data" and set(self.model.members) <= set(BACKBONES)
        return is_resizable and self.augmentation.mode == "on_the_fly"

    @property
    def crop(self) -> int | None:
        return self.augmentation.crop if self.can_crop else None

    def frozen(self) -> "Recipe":
        """The model that fine-tuning starts from. A neural head starts as the linear one."""
        head = "linear" if self.head in NEURAL_HEADS else self.head
        return Recipe(
            model=self.model.model_copy(update={"head": head}),
            training=TrainingSettings(seed=self.training.seed),
        )

    @property
    def copies_for_head(self) -> AugmentationSettings:
        """Where members are trained, the copies are for them, and a later head sees originals."""
        applies = self.augmentation.count and not self.trains_on_images
        return self.augmentation if applies else AugmentationSettings()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.trains_on_images and not self.training.unfreeze and not self.keeps_trained_head:
            raise ValueError(
                "with frozen members, augmentation.mode=on_the_fly needs training.mode=joint and "
                f"a head that trains in epochs ({', '.join(NEURAL_HEADS)}). Use static instead"
            )
        return self
