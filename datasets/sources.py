"""Lists a run's images, from folders or manifests, with the `data` settings applied."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from histoline.common.bucket_view import viewing
from histoline.common.errors import InputError
from histoline.common.locations import absolute
from histoline.datasets.bags import require_bags
from histoline.datasets.inventory import Listing, Survey, find_class, training_classes
from histoline.datasets.listing import list_source
from histoline.datasets.normalisation import refuse_misspelt_classes, with_unified_case
from histoline.datasets.patients import join_patients, require_pattern
from histoline.datasets.pinning import pinned_images, pinned_slides
from histoline.datasets.side_tables import require_nothing_ignored
from histoline.datasets.slides.labelling import labelled_slides
from histoline.datasets.slides.opening import opened_slides
from histoline.datasets.slides.rows import SlideRow, has_slides
from histoline.settings.data import LabelLevel, SourceSettings, Task


def survey_images(
    data: str,
    settings: SourceSettings,
    task: Task | None = None,
    known_classes: Sequence[str] = (),
    cache: Path | None = None,
) -> Survey:
    """`known_classes` are the served model's, whose spelling wins. `cache` is for buckets."""
    with viewing(cache):
        survey = _labelled(data := absolute(data), settings, task, known_classes)
    _check_classes(data, survey.images, task)
    return survey


def survey_cohort(
    data: str,
    settings: SourceSettings,
    task: Task | None,
    classes: Sequence[str],
    cache: Path | None = None,
) -> Survey:
    """Images to test a model of these classes on: all of them, whatever split they name."""
    unsplit = settings.model_copy(update={"columns": {**settings.columns, "split": None}})
    with viewing(cache):
        survey = _labelled(data := absolute(data), unsplit, task, classes)
    if not survey.images:
        raise InputError(f"data.label_map leaves out every image of {data}")
    _require_known(survey.images, classes, f"{data} has classes that the model lacks")
    has_splits = len({image.split for image in survey.images}) > 1
    return replace(
        survey,
        images=[image.changed(split="test") for image in survey.images],
        remarks=survey.remarks + ["The images of all the split folders are scored."] * has_splits,
    )


def listed_slides(data: str, settings: SourceSettings) -> list[SlideRow]:
    """With their files of outlines, none of which is read."""
    named = [*settings.label_map]
    with viewing():
        surveys = [list_source(absolute(data), settings, named, settings.folders)]
        surveys += [list_source(test, settings, named) for test in [settings.test] if test]
    return [each for survey in surveys for each in survey.images if isinstance(each, SlideRow)]


def _labelled(
    data: str, settings: SourceSettings, task: Task | None, known_classes: Sequence[str]
) -> Survey:
    named = [*known_classes, *settings.label_map]
    surveys = [list_source(data, settings, named, settings.folders)]
    if settings.group_pattern:  # Not of data.test: another lab names its files in its own way.
        require_pattern(surveys[0].images)
    if surveys[0].images[0].row is None and not settings.folders:
        require_nothing_ignored(data, surveys[0])
    if settings.test:
        surveys.append(list_source(settings.test, settings, named))
    surveys = [_with_slides_read(survey, settings) for survey in surveys]
    images, level = surveys[0].images, _label_level(surveys, settings)
    if settings.test:
        images = images + _external_test(surveys[1].images, images, settings)
    images = join_patients(images)
    if task == "subtype":
        images = _labelled_by_subtype(images)
    images = _at_magnifications(settings.magnifications, _mapped(settings.label_map, images))
    images = with_unified_case(images, known_classes)
    refuse_misspelt_classes(images, confirmed=[*known_classes, *settings.label_map.values()])
    if level == "group":
        require_bags([image for image in images if not isinstance(image, SlideRow)])
    return Survey(
        pinned_images(sorted(images, key=lambda image: image.path)),
        [each for survey in surveys for each in survey.left_out],
        list(dict.fromkeys(each for survey in surveys for each in survey.remarks)),
        label_level=level,
        microns_per_pixel=settings.tile_microns if has_slides(images) else None,
        lacks_resolutions=any(survey.lacks_resolutions for survey in surveys),
    )


def _with_slides_read(survey: Survey, settings: SourceSettings) -> Survey:
    if not has_slides(survey.images):
        return survey
    return labelled_slides(opened_slides(pinned_slides(survey), settings), settings)


def _label_level(surveys: list[Survey], settings: SourceSettings) -> LabelLevel:
    """Of the data, with which data.test must agree."""
    own, test = surveys[0], surveys[-1]
    level = settings.label_level or own.label_level
    if has_slides(test.images) and test.label_level != level:
        kinds = {"image": "a class for each tile", "group": "a diagnosis for each slide"}
        raise InputError(
            f"The data has {kinds[level]}, and data.test has {kinds[test.label_level]}. Train "
            "without data.test, and then score those slides with `histoline evaluate`."
        )
    is_settled = settings.tile_size and settings.microns_per_pixel
    if has_slides(test.images) and not (has_slides(own.images) or is_settled):
        raise InputError(
            "data.test has whole slides, which must be cut like the data's tiles. Set "
            "data.tile_size and data.microns_per_pixel to those tiles' size and resolution."
        )
    return level


def _external_test(
    images: list[Listing], own: list[Listing], settings: SourceSettings
) -> list[Listing]:
    if any(image.split == "test" for image in own):
        raise InputError("data.test is set, but the data names a test split of its own")
    if twice := sorted({i.location for i in images} & {i.location for i in own}):
        raise InputError.listing("These are both in the data and in data.test:", twice)
    if settings.test_has_own_ids:
        images = [i.changed(ids=tuple((k, f"test {v}") for k, v in i.ids)) for i in images]
    return [i.changed(path=i.location, split="test", is_external=True) for i in images]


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
    external = [image for image in images if image.is_external]
    _require_known(external, classes, "data.test has classes that the data lacks")


def _require_known(images: list[Listing], classes: Sequence[str], problem: str) -> None:
    if foreign := sorted({image.label for image in images} - set(classes)):
        raise InputError(
            f"{problem}: {', '.join(foreign)}. Map each to one of {', '.join(classes)}, as in "
            f"--set data.label_map.{foreign[0]}={classes[0]}, or to null to leave it out."
        )
