"""Finds patients and images that are in two splits."""

from collections import defaultdict
from collections.abc import Callable

from histoline.common.errors import InputError
from histoline.datasets.inventory import ImageRecord, Inventory, Split


def require_no_leaks(inventory: Inventory) -> None:
    if leaks := find_leaks(inventory):
        other_lab = (
            " If data.test reuses ids for other patients, pass --set data.test_has_own_ids=true."
            if any(image.is_external and image.group for image in inventory.images)
            else ""
        )
        raise InputError.listing(
            "The splits leak. Move these so that each is in one split, or pass "
            f"--set split.by=image to accept the leak and have the results labelled so.{other_lab}",
            leaks,
        )


def find_leaks(inventory: Inventory) -> list[str]:
    if inventory.split_by == "image":
        return []
    groups = _straddling(inventory, lambda image: image.group_key)
    copies = _straddling(inventory, lambda image: image.identity)
    names = {image.group_key: image.group for image in inventory.images}
    return [
        *(f"patient or slide {names[group]} is in {where}" for group, where in groups.items()),
        *(f"the same image is in {where}" for where in copies.values()),
    ]


def _straddling(inventory: Inventory, key: Callable[[ImageRecord], str | None]) -> dict[str, str]:
    paths: dict[str, dict[Split | None, str]] = defaultdict(dict)
    for image in inventory.images:
        if (value := key(image)) is not None:
            paths[value].setdefault(image.split, image.path)
    return {
        value: " and ".join(f"{split} ({path})" for split, path in by_split.items())
        for value, by_split in paths.items()
        if len(by_split) > 1
    }
