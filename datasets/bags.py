"""Where labels are diagnoses, the tiles of a slide, or else of a patient, are scored as one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from histoline.common.errors import InputError
from histoline.datasets.inventory import ImageRecord, Inventory, Listing


def bags_of[Image: Listing](images: Iterable[Image]) -> dict[str, list[Image]]:
    """By the slide's name, or the patient's as it is first spelt."""
    names: dict[str | None, str] = {}
    bags = defaultdict(list)
    for image in images:
        patient = names.setdefault(image.group_key, str(image.group))
        bags[image.tile.slide if image.tile else patient].append(image)
    return dict(bags)


def unit_of(inventory: Inventory) -> str:
    """What the figures count."""
    if inventory.label_level == "image":
        return "image"
    return "slide" if all(image.tile for image in inventory.images) else "patient"


def as_scored(inventory: Inventory) -> Inventory:
    """Where labels are diagnoses, with one record for each bag in place of its tiles'."""
    if inventory.label_level == "image":
        return inventory
    records = [_record(name, own) for name, own in bags_of(inventory.images).items()]
    return inventory.model_copy(update={"images": records})


def _record(name: str, tiles: list[ImageRecord]) -> ImageRecord:
    """A bag has only the values that all its tiles share."""
    first = tiles[0]
    differing = [n for n in ("magnification", "subtype") if len({t.feature(n) for t in tiles}) > 1]
    columns = {n: v for n, v in first.columns.items() if all(t.columns.get(n) == v for t in tiles)}
    return first.changed(path=name, columns=columns, identity=None, **dict.fromkeys(differing))


def require_bags(images: Sequence[Listing]) -> None:
    """For tiles that are not cut from slides here: each needs a patient, who has one label."""
    if strays := [image.path for image in images if not (image.tile or image.group)]:
        raise InputError.listing(
            "data.label_level=group needs each image's patient or slide, from a manifest or by "
            "data.group_pattern. These have none:",
            strays,
        )
    labels = {name: sorted({i.label for i in own}) for name, own in bags_of(images).items()}
    if mixed := [f"{name}: {', '.join(own)}" for name, own in labels.items() if own[1:]]:
        raise InputError.listing(
            "With data.label_level=group, every image carries its patient's diagnosis. These "
            "patients have several labels:",
            mixed,
        )
