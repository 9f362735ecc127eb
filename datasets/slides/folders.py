"""Lists a folder of slides: with outlines, in folders of diagnoses, or with a table of either."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from histoline.common.errors import InputError
from histoline.common.wording import counted, some
from histoline.datasets.inventory import Survey
from histoline.datasets.layout import read_layout
from histoline.datasets.levels import LABEL, are_ids
from histoline.datasets.outlines.reading import OUTLINE_SUFFIXES
from histoline.datasets.patients import PATIENT
from histoline.datasets.side_tables import advice_on_labels, only_manifest
from histoline.datasets.slides.beside import with_outlines
from histoline.datasets.slides.rows import SlideRow
from histoline.imaging.slide_finding import FoundSlides
from histoline.settings.data import SourceSettings

NO_LABELS = (
    "The slides in {root} have no labels. Put each one's outlines beside it, in a file of the same "
    "stem; or sort them into a folder for each diagnosis; or give a table with the columns path "
    "and label. To classify a whole slide, use `histoline slide`."
)
FOLDERS_ARE_CLASSES = "If its folders are the diagnoses, pass --set data.folders=label."


def list_slide_folder(
    root: str,
    levels: Sequence[str],
    settings: SourceSettings,
    classes: Collection[str],
    read_manifest: Callable[[str], Survey],
    found: FoundSlides,
) -> Survey:
    flat = outlined_images(found.others)
    if (found := FoundSlides(found.slides | flat.slides, flat.others)).others:
        raise InputError.listing(
            f"{root} holds whole slides, and also these images. Move them out, or give a manifest:",
            [str(path.relative_to(root)) for path in found.others],
        )
    files = {name.relative_to(root).as_posix(): str(file) for name, file in found.slides.items()}
    survey = read_layout(root, files, levels, settings.group_pattern, needs_labels=False)
    has_classes = len({slide.label for slide in survey.images}) > 1
    if not (has_classes or levels) and (listed := only_manifest(root, read_manifest)):
        survey = replace(listed, remarks=listed.remarks + _unlisted(files, listed))
    else:
        rows = [SlideRow.of(each) for each in survey.images]
        # The one folder around all the slides is a diagnosis only if that is known otherwise.
        is_label = has_classes or levels or rows[0].label.casefold() in map(str.casefold, classes)
        survey = replace(survey, images=[r if is_label else r.changed(label="") for r in rows])
    if settings.label_level != "group":
        survey = with_outlines(root, survey)
    if has_classes and not levels and _have_patients_for_labels(survey):
        levels = [PATIENT if level == LABEL else level for level in survey.levels]
        return list_slide_folder(root, levels, settings, classes, read_manifest, found)
    slides = [each for each in survey.images if isinstance(each, SlideRow)]
    if not any(each.outlines or each.verdicts or each.label for each in slides):
        advice = advice_on_labels(root, otherwise=FOLDERS_ARE_CLASSES * any(survey.levels))
        raise InputError(f"{NO_LABELS.format(root=root)}\n{advice}".strip())
    return survey


def outlined_images(images: Sequence[Path]) -> FoundSlides:
    """A TIFF without a pyramid could be a tile, but for the outlines beside it."""
    tiffs = (file for file in images if file.suffix.lower() in (".tif", ".tiff"))
    slides = {f: f for f in tiffs if any(f.with_suffix(s).is_file() for s in OUTLINE_SUFFIXES)}
    return FoundSlides(slides, [file for file in images if file not in slides])


def _have_patients_for_labels(survey: Survey) -> bool:
    """A few folders that look like ids pass for classes, unless outlines give the classes."""
    is_outlined = any(each.outlines for each in survey.images if isinstance(each, SlideRow))
    folders = {each.label for each in survey.images}
    return is_outlined and PATIENT not in survey.levels and are_ids(folders, least=2)


def _unlisted(files: dict[str, str], listed: Survey) -> list[str]:
    used = {slide.location for slide in listed.images}
    paths = [path for path, file in files.items() if file not in used]
    how_many = counted(len(paths), "slide is", "slides are")
    return [f"{how_many} not in that table, and left out: {some(paths)}."] * bool(paths)
