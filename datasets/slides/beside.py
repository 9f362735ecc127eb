"""Finds each slide's file of outlines by its name."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from histoline.common.bucket_paths import as_path, real_location
from histoline.common.errors import InputError
from histoline.datasets.inventory import Survey
from histoline.datasets.outlines.reading import OUTLINE_SUFFIXES
from histoline.datasets.slides.rows import SlideRow
from histoline.imaging.files import find_files
from histoline.imaging.slide_finding import name_of


def with_outlines(root: str, survey: Survey) -> Survey:
    """Unless a table has named them: the files of each slide's stem, beside it or below `root`."""
    slides = [each for each in survey.images if isinstance(each, SlideRow)]
    if any(slide.outlines for slide in slides):
        return survey
    kinds = {Path(slide.location).suffix.lower() for slide in slides} - {".dcm"}
    seen = find_files(
        as_path(root), lambda path: path.suffix.lower() in {*kinds, *OUTLINE_SUFFIXES}
    )
    files = [str(file) for file in seen if file.suffix.lower() in OUTLINE_SUFFIXES]
    by_stem, namesakes = defaultdict(list), defaultdict(set)
    for file in files:
        by_stem[_key(Path(file).stem)].append(file)
    # A slide that the table leaves out keeps its outlines too.
    unlisted = ((file.name, str(file)) for file in seen if file.suffix.lower() in kinds)
    for name, location in [*unlisted, *((slide.path, slide.location) for slide in slides)]:
        namesakes[stem_of(name).casefold()].add(real_location(location))
    found, problems = [], []
    for slide in slides:
        named = [file for stem in _stems(slide) for file in by_stem.get(stem, [])]
        own = _nearest(named, slide, len(namesakes[stem_of(slide.path).casefold()]) > 1)
        if own[1:]:
            problems.append(f"{slide.path}: {', '.join(os.path.relpath(f, root) for f in own)}")
        found.append(slide.changed(outlines=own[0] if own else None))
    if problems:
        raise InputError.listing(
            "Several files could be these slides' outlines. Keep one for each, or give a manifest "
            "with the columns path and annotations. If they are not outlines, pass "
            "--set data.label_level=group:",
            problems,
        )
    used = {slide.outlines for slide in found}
    strays = [os.path.relpath(file, root) for file in files if file not in used]
    return replace(survey, images=list(found), stray_outlines=strays * any(used))


def stem_of(path: str) -> str:
    """A DICOM folder's name may be numbers with dots between them."""
    stem, suffix = posixpath.splitext(name := posixpath.basename(path))
    return stem.removesuffix(".ome") if suffix[1:2].isalpha() else name


def _stems(slide: SlideRow) -> list[str]:
    """QuPath names its export after the slide's whole name."""
    name = posixpath.basename(slide.path)
    stems = stem_of(name), name.removesuffix(Path(slide.location).suffix), name
    return list(dict.fromkeys(map(_key, stems)))


def _nearest(files: list[str], slide: SlideRow, has_namesakes: bool) -> list[str]:
    """Where two slides share a name, the file must lie beside one, or in a folder of its name."""
    folder = name_of(as_path(slide.location)).parent
    beside = [file for file in files if as_path(file).parent == folder]
    if beside or not has_namesakes:
        return beside or files
    return [file for file in files if Path(file).parent.name == folder.name]


def _key(stem: str) -> str:
    return unicodedata.normalize("NFC", stem).casefold()
