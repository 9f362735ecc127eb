"""Lists one folder or manifest, of images or of slides, whichever it turns out to be."""

import functools
from collections.abc import Collection, Sequence

from histoline.common.bucket_paths import as_path
from histoline.common.errors import BucketError, InputError, passing_over
from histoline.common.locations import join
from histoline.datasets.inventory import Survey
from histoline.datasets.layout import read_layout
from histoline.datasets.levels import FoldersAreSlidesError, NoClassesError
from histoline.datasets.manifest import read_rows, survey_rows, with_labels
from histoline.datasets.sheets import is_manifest
from histoline.datasets.side_tables import advice_on_labels, only_manifest
from histoline.datasets.slides.folders import list_slide_folder, outlined_images
from histoline.datasets.slides.manifests import list_slide_manifest, lists_slides
from histoline.datasets.storage import list_image_paths
from histoline.datasets.tables import Chosen
from histoline.imaging.slide_finding import find_slides
from histoline.settings.data import SourceSettings


def list_source(
    location: str, settings: SourceSettings, classes: Collection[str], levels: Sequence[str] = ()
) -> Survey:
    """`classes` are those that the served model or the settings name."""
    chosen = {str(role): name for role, name in settings.columns.items()}
    pattern = settings.group_pattern
    read = functools.partial(list_manifest, chosen=chosen, pattern=pattern, known_classes=classes)
    if is_manifest(location):
        return read(location)
    files = {path: join(location, path) for path in list_image_paths(location)}
    paths = list(map(as_path, files.values()))
    as_slides = functools.partial(list_slide_folder, location, levels, settings, classes, read)
    if (found := find_slides(paths)).are_most:
        return as_slides(found)
    try:
        survey = read_layout(location, files, levels, pattern)
    except FoldersAreSlidesError as error:
        raise InputError(
            f"{error}\n{advice_on_labels(location)}\nIf the folders are the classes after all, "
            "pass --set data.folders=label."
        ) from error
    except NoClassesError as error:
        if listed := only_manifest(location, read):
            return listed
        if found.slides or (found := outlined_images(paths)).are_most:
            return as_slides(found)
        raise InputError(f"{error}\n{advice_on_labels(location)}") from error
    is_one_folder = len({image.label for image in survey.images}) == 1
    return (is_one_folder and only_manifest(location, read)) or survey


def list_manifest(
    location: str, chosen: Chosen, pattern: str | None = None, known_classes: Collection[str] = ()
) -> Survey:
    try:
        rows = read_rows(location, chosen, known_classes)
    except BucketError:
        raise
    except InputError:
        unlabelled = None
        with passing_over():  # Only slides can do without a column of labels.
            unlabelled = read_rows(location, chosen, known_classes, needs_labels=False)
        if not (unlabelled and lists_slides(unlabelled)):
            raise
        rows = unlabelled
    if lists_slides(rows):
        return list_slide_manifest(rows, pattern)
    return survey_rows(with_labels(rows), pattern)
