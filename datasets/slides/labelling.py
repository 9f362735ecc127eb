"""Settles what labels each slide's tiles: its outlines, or its diagnosis."""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import replace

from histoline.common.errors import InputError, noting
from histoline.common.locations import is_url
from histoline.common.parallel import map_in_threads
from histoline.common.wording import counted, some
from histoline.datasets.cells import FORMER_LABEL
from histoline.datasets.inventory import LeftOut, Listing, Survey
from histoline.datasets.outlines.reading import read_outlines
from histoline.datasets.outlines.regions import Outlines
from histoline.datasets.pinning import as_listed
from histoline.datasets.slides.beside import stem_of
from histoline.datasets.slides.rows import SlideRow, Verdict
from histoline.settings.data import LabelLevel, SourceSettings

READERS_OF_BUCKETS = 8
UNLABELLED = "it has no outlines and no label"
WITHOUT_OUTLINES = "To learn from the slides' labels alone, pass --set data.label_level=group."


def labelled_slides(survey: Survey, settings: SourceSettings) -> Survey:
    """With a row for each slide and class."""
    slides = _with_own_ids([each for each in survey.images if isinstance(each, SlideRow)])
    slides = [slide.changed(given_label=slide.label) for slide in slides]
    level = settings.label_level or _usual_level(slides)
    survey = replace(survey, label_level=level, remarks=survey.remarks + _on_patients(slides))
    if level == "group":
        return _diagnosed(survey, slides, settings)
    return _outlined(survey, slides, settings)


def _usual_level(slides: list[SlideRow]) -> LabelLevel:
    is_outlined = (slide.outlines or (slide.verdicts and not slide.label) for slide in slides)
    return "image" if any(is_outlined) else "group"


def _with_own_ids(slides: list[SlideRow]) -> list[SlideRow]:
    """A slide whose patient is not known is a group of its own."""
    stems = [stem_of(slide.path) for slide in slides]
    if len(set(map(str.casefold, stems))) < len(stems):
        stems = [
            posixpath.join(posixpath.dirname(slide.path), stem)
            for slide, stem in zip(slides, stems, strict=True)
        ]
    return [
        slide if slide.ids else slide.changed(ids=(("slide", stem),))
        for slide, stem in zip(slides, stems, strict=True)
    ]


def _on_patients(slides: list[SlideRow]) -> list[str]:
    count = sum({kind for kind, _ in slide.ids} == {"slide"} for slide in slides)
    how_many = "the slides" if count == len(slides) else f"{count:,} of the slides"
    return [
        f"The patients of {how_many} are not known, so each slide is its own group. If a patient "
        "has several, the figures may overstate the accuracy: give a column `patient`, or set "
        "data.group_pattern."
    ] * bool(count)


def _diagnosed(survey: Survey, slides: list[SlideRow], settings: SourceSettings) -> Survey:
    if missing := [slide.path + slide.in_row for slide in slides if not slide.label]:
        raise InputError.listing("Labels are diagnoses here, and these slides have none:", missing)
    unused = ["The outlines are not used, since data.label_level=group."]
    classes = {name.casefold(): name for s in slides if (name := settings.mapped(s.label))}
    rows = [
        slide.changed(
            outlines=None,
            named=slide.label,
            rest=slide.label,
            verdicts=tuple(_mapped(slide.verdicts, settings, classes)),
        )
        for slide in slides
    ]
    remarks = survey.remarks + unused * any(slide.outlines for slide in slides)
    return replace(survey, images=list(rows), remarks=remarks)


def _mapped(
    verdicts: Iterable[Verdict], settings: SourceSettings, classes: dict[str, str]
) -> Iterator[Verdict]:
    for verdict in verdicts:
        if name := settings.mapped(verdict.label):
            yield verdict.model_copy(update={"label": classes.get(name.casefold(), name)})


def _outlined(survey: Survey, slides: list[SlideRow], settings: SourceSettings) -> Survey:
    drawn, lines = _drawn(slides, settings)
    empty = {slide.location for slide in slides if slide.outlines and not drawn[slide.outlines]}
    slides = [
        slide.changed(outlines=None) if slide.location in empty else slide for slide in slides
    ]
    bare = [slide for slide in slides if not slide.outlines]
    if len(bare) < len(slides) or not settings.label_level:
        _require_safe_labels(bare, settings)
    if survey.stray_outlines and settings.unoutlined and bare:
        raise InputError.listing(
            f"With data.unoutlined, a slide without outlines is {settings.unoutlined} throughout, "
            f"as {some([slide.path for slide in bare])} would be. So these files must be named "
            "after their slides, or be moved out:",
            survey.stray_outlines,
        )
    rows: list[Listing] = []
    left_out = list(survey.left_out)
    for slide in slides:
        rows += (own := _by_class(slide, drawn, settings))
        reason = "its file of outlines has no regions" if slide.location in empty else UNLABELLED
        left_out += [LeftOut(path=slide.path, reason=reason)] * (not own)
    if not rows:
        raise InputError.listing("No slide has a label:", list(map(str, left_out)))
    strays = [f"No slide is named like {some(survey.stray_outlines)}."]
    remarks = survey.remarks + strays * bool(survey.stray_outlines) + _on_lines(lines)
    return replace(survey, images=rows, left_out=left_out, remarks=remarks)


def _on_lines(lines: list[str]) -> list[str]:
    return [
        f"{counted(len(lines), 'open line covers', 'open lines cover')} no tiles: {some(lines)}. "
        "To outline a region in QuPath, draw a polygon."
    ] * bool(lines)


def _drawn(
    slides: list[SlideRow], settings: SourceSettings
) -> tuple[dict[str, list[str]], list[str]]:
    """The classes in each file of outlines, and the open lines in them all."""
    by_file = {slide.outlines: slide for slide in slides if slide.outlines}
    drawn, lines, problems = {}, list[str](), list[str]()

    def read(file: str) -> Outlines | list[str]:
        with as_listed(by_file[file]), noting(faults := list[str]()):
            return read_outlines(file, settings.label_map)
        return faults

    readers = READERS_OF_BUCKETS if any(map(is_url, by_file)) else 1
    for found in map_in_threads(read, by_file, readers):
        if isinstance(found, Outlines):
            drawn[found.location] = found.classes
            lines += [
                f"{each} of {posixpath.basename(found.location)}" for each in found.open_lines
            ]
        else:
            problems += found
    if problems:
        problems += [WITHOUT_OUTLINES] * all(slide.label for slide in slides)
        raise InputError.listing("These outlines cannot be used:", problems)
    return drawn, lines


def _require_safe_labels(bare: list[SlideRow], settings: SourceSettings) -> None:
    """A normal slide is normal throughout. A tumour slide whose outlines are missing is not."""
    trusted = {
        name.casefold() for name in [*settings.whole_slide_labels, settings.unoutlined or ""]
    }
    doubtful = [
        slide
        for slide in bare
        if slide.label
        and (target := settings.mapped(slide.label))
        and trusted.isdisjoint({slide.label.casefold(), target.casefold()})
    ]
    if doubtful:
        labels = sorted({slide.label for slide in doubtful})
        raise InputError.listing(
            f"Some slides have outlines, and {counted(len(doubtful), 'has', 'have')} only a label "
            f"({some(labels)}). If a label holds for all of its slides' tissue, as `normal` does, "
            "name it in --set data.whole_slide_labels=LABEL. "
            f"{WITHOUT_OUTLINES} These have no outlines:",
            [f"{slide.path}{slide.in_row}: {slide.label}" for slide in doubtful],
        )


def _by_class(
    slide: SlideRow, drawn: dict[str, list[str]], settings: SourceSettings
) -> list[SlideRow]:
    rest, names = slide.label or settings.unoutlined, []
    if slide.outlines:
        rest, names = settings.unoutlined, drawn[slide.outlines]
        # A review's change to the slide's diagnosis changes no tile's class.
        slide = slide.changed(columns={k: v for k, v in slide.columns.items() if k != FORMER_LABEL})
    names = [*names, *(verdict.label for verdict in slide.verdicts), *filter(None, [rest])]
    distinct = {name.casefold(): name for name in names}
    return [slide.changed(label=name, named=name, rest=rest) for name in distinct.values()]
