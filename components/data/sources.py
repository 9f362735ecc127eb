"""Lists a run's images, from folders or manifests, with the `data` settings applied."""

import posixpath
import re
from collections.abc import Sequence

from histoline.components.data.inventory import Listing, find_class, training_classes
from histoline.components.data.layout import list_folder
from histoline.components.data.manifest import list_manifest
from histoline.components.data.sheets import SUFFIXES
from histoline.components.data.spelling import refuse_misspelt_classes, with_one_spelling
from histoline.components.data.storage import absolute
from histoline.components.settings import SourceSettings, Task
from histoline.imaging.errors import InputError


def list_images(
    data: str, settings: SourceSettings, task: Task | None = None, known_classes: Sequence[str] = ()
) -> list[Listing]:
    """`known_classes` are the served model's, whose spelling wins."""
    images = _list_source(absolute(data), settings, settings.folders)
    if settings.group_pattern:
        images = _grouped_by(settings.group_pattern, images, required=True)
    if settings.test:
        images += _external_test(settings.test, images, settings)
    if task == "subtype":
        images = _labelled_by_subtype(images)
    images = _at_magnifications(settings.magnifications, _mapped(settings.label_map, images))
    images = with_one_spelling(images, known_classes)
    refuse_misspelt_classes(images, confirmed=[*known_classes, *settings.label_map.values()])
    _check_classes(data, images, task)
    return sorted(images, key=lambda image: image.path)


def _list_source(
    location: str, settings: SourceSettings, levels: Sequence[str] = ()
) -> list[Listing]:
    if location.lower().endswith(SUFFIXES):
        return list_manifest(location, {str(role): name for role, name in settings.columns.items()})
    return list_folder(location, levels)


def _external_test(location: str, own: list[Listing], settings: SourceSettings) -> list[Listing]:
    if any(image.split == "test" for image in own):
        raise InputError("data.test is set, but the data names a test split of its own")
    images = _list_source(location, settings)
    if settings.group_pattern:
        # Another lab names its files in its own way.
        images = _grouped_by(settings.group_pattern, images, required=False)
    if twice := sorted({i.location for i in images} & {i.location for i in own}):
        raise InputError.listing("These are both in the data and in data.test:", twice)
    if settings.test_has_own_ids:
        images = [image.changed(group=image.group and f"test {image.group}") for image in images]
    return [i.changed(path=i.location, split="test", is_external=True) for i in images]


def group_in(pattern: str, path: str) -> str | None:
    """The pattern reads the file's name, or the whole path if it has a slash."""
    match = re.search(pattern, path if "/" in pattern else posixpath.basename(path))
    return match and match.groupdict().get("group", match[min(1, match.re.groups)])


def _grouped_by(pattern: str, images: list[Listing], *, required: bool) -> list[Listing]:
    grouped, unmatched = [], []
    for image in images:
        group = group_in(pattern, image.path)
        grouped.append(image.changed(group=group, grouped_by=None) if group else image)
        if not group:
            unmatched.append(image.path)
    if required and unmatched:
        raise InputError.listing("data.group_pattern finds no patient in these:", unmatched)
    return grouped


def _labelled_by_subtype(images: list[Listing]) -> list[Listing]:
    if unknown := [image.path for image in images if image.subtype is None]:
        raise InputError.listing("task=subtype is for BreakHis. These have no subtype:", unknown)
    return [image.changed(label=image.subtype) for image in images]


def _mapped(label_map: dict[str, str | None], images: list[Listing]) -> list[Listing]:
    labels = {image.label for image in images}
    targets = {
        find_class(label, labels, "data.label_map").casefold(): target
        for label, target in label_map.items()
    }
    relabelled = ((image, targets.get(image.label.casefold(), image.label)) for image in images)
    return [image.changed(label=label) for image, label in relabelled if label]


def _at_magnifications(wanted: tuple[int, ...], images: list[Listing]) -> list[Listing]:
    """An external test set that states no magnification is kept whole."""
    if not wanted:
        return images
    present = sorted({image.magnification for image in images if image.magnification})
    if absent := set(wanted) - set(present):
        raise InputError(
            f"data.magnifications: no image is at {min(absent)}X. "
            f"The data has: {', '.join(map(str, present)) or 'none that is known'}"
        )
    if unknown := [i.path for i in images if i.magnification is None and not i.is_external]:
        raise InputError.listing("data.magnifications is set, but these have none:", unknown)
    return [image for image in images if image.magnification in (*wanted, None)]


def _check_classes(data: str, images: list[Listing], task: Task | None) -> None:
    classes = training_classes(images)
    if not classes:
        raise InputError(f"{data} has nothing to train on: no train folder or rows are left")
    if len(classes) < 2:
        raise InputError(f"{data} holds one class only to train on ({classes[0]})")
    if task == "binary" and len(classes) != 2:
        raise InputError(f"task=binary needs two classes, and {data} has {len(classes)}")
    if foreign := sorted({image.label for image in images if image.is_external} - set(classes)):
        raise InputError(
            f"data.test has classes that the data lacks: {', '.join(foreign)}. Map each to one of "
            f"{', '.join(classes)}, as in --set data.label_map.{foreign[0]}={classes[0]}, or to "
            "null to leave it out."
        )
