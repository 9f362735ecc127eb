"""The settings that choose the members and their input. Light enough to check before TensorFlow."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    WrapValidator,
    field_validator,
    model_validator,
)

from histoline.model.backbones.naming import listed, member_name, short_name
from histoline.model.backbones.registry import BACKBONES, backbone_named, check_depth
from histoline.model.backbones.weights import check_choice
from histoline.settings.base import Settings, as_list, snake_case

type Side = Annotated[int, Field(ge=32, le=2048)]
type Name = Annotated[str, AfterValidator(member_name)]
type Depth = Annotated[int, Field(ge=1)]
type Scale = Annotated[float, Field(ge=0.1, le=1)]

EVERY_MEMBER = "all"
UNCUT: dict[str, object] = {"depth": None, "scale": 1.0}


def _as_names(value: object) -> object:
    return listed(value) if isinstance(value, str) else value


def _one_or_each(value: object, validate: Callable[[object], object]) -> object:
    if isinstance(parts := as_list(value), list) and len(parts) > 1:
        value = [None if each == "null" else each for each in parts]
    try:
        return validate(value)
    except ValidationError as error:  # It has tried both forms, and only one was meant.
        as_one, *_, as_each = error.errors()
        raise ValueError((as_each if isinstance(value, list) else as_one)["msg"]) from error


def implied_by(given: Mapping[str, object]) -> dict[str, object]:
    """The default cuts were measured on the default members, all stages, and the data's size."""
    is_other = "members" in given or given.get("stages") == "last" or given.get("input") == "native"
    return UNCUT if is_other else {}


def _weights_choice(choice: str) -> str:
    if choice in ("pretrained", "keras", "random"):
        return choice
    if not choice.endswith((".h5", ".safetensors")):
        raise ValueError("give pretrained, keras, random, or a .h5 or .safetensors file")
    return str(Path(choice).expanduser().absolute())


class MemberSettings(Settings):
    """The `model` settings that the features depend on."""

    # The cheapest that held its accuracy on all three sample sets. More members added nothing, and
    # a smaller input lost most. So one sees every pixel, and one is small enough to start `fast`.
    members: Annotated[tuple[Name, ...], BeforeValidator(_as_names)] = (
        "efficientnet_b0",
        "efficientnet_b1",
    )
    """The backbones: short names, Hugging Face names, folders, or `module.function`."""
    depth: Annotated[Depth | tuple[Depth | None, ...] | None, WrapValidator(_one_or_each)] = 5, 4
    """The stages that all backbones keep, or each. `null`, as when you name members, keeps all."""
    scale: Annotated[Scale | tuple[Scale, ...], WrapValidator(_one_or_each)] = 1.0, 0.5
    """The share of the input's sides that all backbones see, or each. 1 when you name members."""
    stages: Literal["all", "last"] = "all"
    """Whether several layers of each backbone are pooled, or only its last."""
    pooling: Literal["mean", "covariance"] = "mean"
    """`covariance` adds texture statistics to the mean of each feature map."""
    input: Literal["data", "native"] = "data"
    """`data` sizes the input from the training images; `native` gives each backbone its own."""
    min_side: Side = 224
    """The input is scaled up until its shorter side has this many pixels."""
    max_side: Side = 768
    """The input is then scaled down until its longer side has at most this many."""
    views: Annotated[int, Field(ge=1, le=4)] = 1
    """The number of flipped views over which an image's features are averaged."""
    stain: Annotated[Literal["none", "macenko", "reinhard"], BeforeValidator(snake_case)] = "none"
    """The stain normalisation inside the model."""
    feature_precision: Literal["float32", "bfloat16"] = "float32"
    """The precision of the features that a head is fitted on. The export is always float32."""
    weights: dict[str, Annotated[str, AfterValidator(_weights_choice)]] = {}
    """`pretrained` (if unset), `keras`, `random` or a file; for all, or as `weights.MEMBER`."""
    weights_dir: Annotated[Path, AfterValidator(lambda p: p.expanduser().resolve())] | None = None
    """A folder that holds the pretrained weights, for use without a network."""

    @model_validator(mode="before")
    @classmethod
    def _uncut_where_named(cls, given: object) -> object:
        return implied_by(given) | given if isinstance(given, dict) else given

    @field_validator("members")
    @classmethod
    def _distinct(cls, members: tuple[str, ...]) -> tuple[str, ...]:
        if not members or len(set(members)) < len(members):
            raise ValueError("name at least one backbone, and each only once")
        names = [short_name(each) for each in members]
        if shared := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two are called {shared}. Give one as a folder of another name")
        return members

    @field_validator("weights", mode="before")
    @classmethod
    def _by_member(cls, weights: object) -> object:
        if not isinstance(weights, dict):
            return {EVERY_MEMBER: weights}
        return {k if k == EVERY_MEMBER else member_name(k): v for k, v in weights.items()}

    def weights_of(self, member: str) -> str:
        otherwise = self.weights.get(EVERY_MEMBER) if member in BACKBONES else None
        return self.weights.get(member) or otherwise or "pretrained"

    def depth_of(self, member: str) -> int | None:
        return self._own(self.depth, member)

    def scale_of(self, member: str) -> float:
        return self._own(self.scale, member)

    def without(self, member: str) -> dict[str, object]:
        """The settings that leave the other members as they are."""
        others = [each for each in self.members if each != member]
        own: dict[str, list[object]] = {
            "depth": list(map(self.depth_of, others)),
            "scale": list(map(self.scale_of, others)),
        }
        cuts = {key: values[0] if len(set(values)) == 1 else values for key, values in own.items()}
        return {"members": others, **cuts}

    def _own[Each](self, value: Each | tuple[Each, ...], member: str) -> Each:
        return value[self.members.index(member)] if isinstance(value, tuple) else value

    @model_validator(mode="after")
    def _has_one_for_each(self) -> Self:
        for key, value in ("depth", self.depth), ("scale", self.scale):
            if isinstance(value, tuple) and len(value) != len(self.members):
                raise ValueError(
                    f"model.{key} has {len(value)} values, and model.members has "
                    f"{len(self.members)}. Give one value for all, or one for each"
                )
        return self

    @model_validator(mode="after")
    def _has_weights(self) -> Self:
        for member in self.members:
            check_choice(backbone_named(member), self.weights_of(member))
        return self

    @model_validator(mode="after")
    def _reaches_depth(self) -> Self:
        for member in self.members:
            # A plug-in's and a transformer's are known only later.
            if stages := backbone_named(member).stages:
                check_depth(member, len(stages), self.depth_of(member))
        return self

    @model_validator(mode="after")
    def _suits_precision(self) -> Self:
        is_checked = all(backbone_named(member).holds_in_bfloat16 for member in self.members)
        if self.feature_precision == "bfloat16" and not (is_checked and self.pooling == "mean"):
            raise ValueError("feature_precision=bfloat16 is for b0, b1 and b2, with mean pooling")
        return self
