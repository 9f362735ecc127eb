"""The served model as a baseline: its answers, on the images where it can be scored fairly."""

import math
from collections.abc import Iterable

from pydantic import BaseModel

from histoline.datasets.inventory import ImageRecord, Inventory, id_key
from histoline.model.export.info import ModelInfo

SERVED_STATISTICS = "training_statistics.pb"  # A copy of its own, for the drift check.
SAME_SCALE = 0.1


class Baseline(BaseModel):
    version: str | None = None
    classes: list[str] = []
    withdrawn: str | None = None  # The version that the candidate was, before a rollback.
    unfit: str | None = None  # Why it cannot answer for this data, though its classes are the same.
    predicted: dict[str, str] = {}  # By path, for the test images that are new to it.


def why_unfit(served: ModelInfo, inventory: Inventory) -> str | None:
    """Tiles of another scale would lower its figures, and so let any new model through."""
    if inventory.label_level == "group" and not served.aggregator.is_meaningful:
        return "gives no diagnoses"
    own, theirs = inventory.microns_per_pixel, served.microns_per_pixel
    if own and theirs and not math.isclose(own, theirs, rel_tol=SAME_SCALE):
        return f"takes tiles at {theirs:g} microns per pixel"
    return None


def unseen_test_images(
    inventory: Inventory, seen: set[str], also: Iterable[str] = ()
) -> list[ImageRecord]:
    """A model scored on patients that it trained on would beat every honest successor.

    `seen` are images' and slides' digests, and `also` are further patients.
    """
    known = [image for image in inventory.images if image.identity and image.digest in seen]
    copies = {image.identity for image in known}
    known += [image for image in inventory.images if image.tile and image.tile.digest in seen]
    groups = {i.group_key for i in known if i.group and inventory.split_by == "group"}
    groups |= set(map(id_key, also))
    test = inventory.split("test")
    return [i for i in test if i.identity not in copies and i.group_key not in groups]
