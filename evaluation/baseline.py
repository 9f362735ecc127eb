"""The served model as a baseline: its answers, on the images where it can be scored fairly."""

from collections.abc import Iterable

from pydantic import BaseModel

from histoline.datasets.inventory import ImageRecord, Inventory, id_key

SERVED_STATISTICS = "training_statistics.pb"  # A copy of its own, for the drift check.


class Baseline(BaseModel):
    version: str | None = None
    classes: list[str] = []
    withdrawn: str | None = None  # The version that the candidate was, before a rollback.
    predicted: dict[str, str] = {}  # By path, for the test images that are new to it.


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
