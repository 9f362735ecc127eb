"""Decides from the training images what size the members see."""

from collections import Counter

from histoline.components.data.inventory import Inventory
from histoline.components.data.names import published_resolution
from histoline.serving.model_info import Size
from histoline.trainer.plan import TrainingPlan, plan_ensemble
from histoline.trainer.settings import MemberSettings


def plan_training(
    inventory: Inventory, settings: MemberSettings, seed: int, microns_per_pixel: float | None
) -> TrainingPlan:
    images = inventory.split("train")
    ((usual, _),) = Counter((image.height, image.width) for image in images).most_common(1)
    image_size = Size(height=usual[0], width=usual[1])
    shorter, longer = zip(*(sorted((i.height, i.width)) for i in images), strict=True)
    published = {published_resolution(i.source, i.width, i.height) for i in images}
    return TrainingPlan(
        classes=inventory.classes,
        ensemble=plan_ensemble(settings, seed, image_size),
        image_size=image_size,
        microns_per_pixel=microns_per_pixel or (published.pop() if len(published) == 1 else None),
        sides=((min(shorter), min(longer)), (max(shorter), max(longer))),
        synthetic=inventory.is_synthetic,
        groups={
            i.path: group
            for i in images + inventory.split("validation")
            if (group := i.group_key or i.identity)
        },
    )
