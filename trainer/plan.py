"""What is decided from the settings and the data before training, and handed to the Trainer."""

import math
from collections import Counter

from pydantic import BaseModel

from histoline.common.digests import short_digest
from histoline.datasets.inventory import Inventory
from histoline.datasets.names import published_resolution
from histoline.model.backbones.building import build_backbone
from histoline.model.backbones.naming import is_transformer, short_name
from histoline.model.backbones.plugins import plugin_version
from histoline.model.backbones.registry import BACKBONES, Backbone, backbone_named
from histoline.model.backbones.weights import (
    Weights,
    backbone_with,
    find_weights,
    transformer_weights,
)
from histoline.model.ensemble import Ensemble, Member
from histoline.model.export.info import Size
from histoline.model.graph_digest import computation_digest
from histoline.settings.data import TileSettings
from histoline.settings.members import MemberSettings
from histoline.trainer.attention.bags import Bagging
from histoline.trainer.slide_rule import SampledSlide

# The members halve an image five times.
SMALLEST_SIDE = 32
# Attention's time and memory grow with the square of this, and the models learned on 256 or so.
MOST_PATCHES = 1024


class TrainingPlan(BaseModel, frozen=True):
    classes: list[str]
    ensemble: Ensemble
    image_size: Size
    microns_per_pixel: float | None
    leave_out: list[str] = list(TileSettings().leave_out)
    slides: list[str] = []  # The digests of those that train or validate.
    synthetic: bool
    # The least and the most of the training images' shorter and longer sides.
    sides: tuple[tuple[int, int], tuple[int, int]]
    # By a training or validation image's path: its patient, or else what it shares with its copies.
    groups: dict[str, str] = {}
    bagging: Bagging | None = None  # Where labels are diagnoses.
    outlined: list[SampledSlide] = []


def plan_ensemble(settings: MemberSettings, seed: int, image: Size) -> Ensemble:
    return Ensemble(
        members=tuple(_member(name, settings, seed, image) for name in settings.members),
        stain=settings.stain,
        views=settings.views,
        allows_bfloat16=settings.feature_precision == "bfloat16",
    )


def _member(name: str, settings: MemberSettings, seed: int, image: Size) -> Member:
    weights = weights_for(name, settings, seed)
    return Member(
        name=short_name(name),
        size=_size_for(backbone_with(name, weights), settings, image, settings.scale_of(name)),
        weights=weights,
        depth=settings.depth_of(name),
        stages=settings.stages,
        pooling=settings.pooling,
    )


def weights_for(name: str, settings: MemberSettings, seed: int) -> Weights:
    if is_transformer(name):
        return transformer_weights(name, settings.weights_dir, settings.depth_of(name))
    if name in BACKBONES:
        backbone = backbone_named(name)
        return find_weights(backbone, settings.weights_of(name), settings.weights_dir, seed)
    return plugin_weights(name, settings.depth_of(name))


def plugin_weights(name: str, depth: int | None) -> Weights:
    side = (backbone := backbone_named(name)).native_side
    model = build_backbone(backbone, Weights(origin="plug-in"), side, side, depth)
    version, computation = plugin_version(name, model), computation_digest(model)
    return Weights(origin="plug-in", version=version, computation=computation)


def weights_fingerprint(settings: MemberSettings, seed: int) -> str:
    """A file or a plug-in can change while the settings that name it stay the same."""
    found = [weights_for(name, settings, seed) for name in settings.members]
    return short_digest(repr(found))


def _size_for(backbone: Backbone, settings: MemberSettings, image: Size, share: float) -> Size:
    if settings.input == "native":
        size = Size(height=backbone.native_side, width=backbone.native_side)
        return _in_patches(size, backbone.patch, size.height, size.height)
    size = input_size_for(image, settings.min_side, settings.max_side)
    scale = max(share, backbone.smallest_side / min(size.height, size.width))
    size = Size(height=round(size.height * scale), width=round(size.width * scale))
    return _in_patches(size, backbone.patch, share * settings.min_side, settings.max_side)


def _in_patches(size: Size, patch: int | None, min_side: float, max_side: int) -> Size:
    """Whole patches, and no more than `MOST_PATCHES` unless `min_side` asks for them."""
    if patch is None:
        return size
    sides = size.height, size.width
    scale = min(1, max(patch * math.sqrt(MOST_PATCHES / size.pixels), min_side / min(sides)))
    counts = (max(1, min(round(side * scale / patch), max_side // patch)) for side in sides)
    height, width = (patch * count for count in counts)
    return Size(height=height, width=width)


def input_size_for(image: Size, min_side: int, max_side: int) -> Size:
    """The image's own size, scaled up to `min_side` and then down to `max_side` where needed."""
    short, long = sorted((image.height, image.width))
    scale = min(max(1, min_side / short), max_side / long)
    height, width = (
        max(SMALLEST_SIDE, round(side * scale)) for side in (image.height, image.width)
    )
    return Size(height=height, width=width)


def plan_training(
    inventory: Inventory, settings: MemberSettings, seed: int, microns_per_pixel: float | None
) -> TrainingPlan:
    images = inventory.split("train")
    has_bags = inventory.label_level == "group"
    ((usual, _),) = Counter((image.height, image.width) for image in images).most_common(1)
    image_size = Size(height=usual[0], width=usual[1])
    shorter, longer = zip(*(sorted((i.height, i.width)) for i in images), strict=True)
    published = {published_resolution(i.source, i.width, i.height) for i in images}
    return TrainingPlan(
        classes=inventory.classes,
        ensemble=plan_ensemble(settings, seed, image_size),
        image_size=image_size,
        microns_per_pixel=microns_per_pixel
        or inventory.microns_per_pixel
        or (published.pop() if len(published) == 1 else None),
        sides=((min(shorter), min(longer)), (max(shorter), max(longer))),
        synthetic=inventory.is_synthetic,
        slides=sorted({d for i in inventory.images if i.split != "test" for d in i.digests[1:]}),
        groups={
            i.path: group
            for i in images + inventory.split("validation")
            if (group := i.group_key or i.identity)
        },
        bagging=Bagging.of(inventory) if has_bags else None,
        outlined=[] if has_bags else SampledSlide.all_in(inventory),
    )
