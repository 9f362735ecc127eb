"""Turns verdicts on slides and their tiles into a manifest of slides that `histoline run` takes."""

from pathlib import Path

from histoline.common.errors import InputError
from histoline.common.locations import is_url
from histoline.datasets.cells import EXTERNAL, FORMER_LABEL, NO_FORMER_LABEL
from histoline.datasets.slides.beside import stem_of
from histoline.datasets.storage import is_file
from histoline.imaging.bucket_slides import fingerprint_at
from histoline.imaging.slides import Slide
from histoline.review import remarks
from histoline.review.cases import ReviewedRun, RunSlide
from histoline.review.corrections import Corrections
from histoline.review.rulings import rulings
from histoline.review.slides.additions import (
    BOX_COLUMNS,
    Judged,
    columns_of,
    judged_slides,
    patient_of,
    placement,
)
from histoline.review.slides.result import RESOLUTION
from histoline.review.store import Store
from histoline.serving.slides.record import Box

type Row = dict[str, str]


def correct_slides(run: ReviewedRun, store: Store) -> Corrections:
    """The run's slides, where it had any, and the others that have a label."""
    judged = judged_slides(run, rulings(run, store.verdicts()), store)
    result = Corrections(unit="Slides")
    for slide in judged.values():
        result.remark(slide.ruling, slide.name)
        for place, ruling in slide.tiles.items():
            result.remark(ruling, place.name(slide.name))
    for own in run.slides:
        _keep(own, judged[own.digest], run, result)
    for digest, slide in judged.items():
        if not run.slide_of(digest) and (slide.label or slide.tile_labels):
            _add(digest, slide, run, result)
    if run.is_of_slides and any("patient" in row for row in result.rows):
        _name_every_patient(result.rows, run)
    return result


def _keep(own: RunSlide, slide: Judged, run: ReviewedRun, result: Corrections) -> None:
    row = dict(own.row)
    if (slide.label or slide.tile_labels) and _is_replaced(row["path"], own.digest):
        result.remarks[remarks.CHANGED].append(own.name)
        slide = Judged(slide.source)
    if slide.label and slide.label != _class_named(row.get("label"), run):
        result.relabel(row, _written(slide.label, run))
    rectangles = []
    for box, name in _tile_labels(own, slide, run, result).items():
        others = own.labels_under(box) - {_class_named(name, run)}
        rectangles.append(_rectangle(row, box, name, min(others, default="")))
    _list(row, rectangles, own.name, run, result)


def _tile_labels(
    own: RunSlide, slide: Judged, run: ReviewedRun, result: Corrections
) -> dict[Box, str]:
    """Those that the run came with, and then the review's, since the later of two wins."""
    labels = dict(own.verdicts)
    is_tested = own.row["split"] in ("test", EXTERNAL) and not run.has_diagnoses
    for place, label in slide.tile_labels.items():
        before = own.labels_under(place.box)
        if is_tested and not before:
            result.remarks[remarks.NEW_TEST_TILES].append(place.name(own.name))
            continue
        labels.pop(place.box, None)
        labels[place.box] = _written(label, run)
        if before - {label}:
            result.changed += 1
            result.changed_in_test += is_tested
    return labels


def _add(digest: str, slide: Judged, run: ReviewedRun, result: Corrections) -> None:
    source, placed = slide.source, placement(slide, run)
    if not is_file(source.file) or _is_replaced(source.file, digest):
        result.remarks[remarks.MOVED].append(slide.name)
        return
    if run.is_of_slides and placed.obstacle:
        result.remarks[placed.obstacle].append(slide.name)
        return
    row = _new_row(slide, run) | ({"split": placed.split} if run.is_of_slides else {})
    rectangles = [
        _rectangle(row, place.box, _written(label, run), NO_FORMER_LABEL)
        for place, label in slide.tile_labels.items()
    ]
    if _list(row, rectangles, slide.name, run, result, is_new=True):
        result.added += 1
        if run.is_of_slides and run.patients and placed.patient not in run.sides:
            result.remarks[remarks.NEW_PATIENT].append(f"{placed.patient} ({slide.name})")


def _new_row(slide: Judged, run: ReviewedRun) -> Row:
    """Only with the run's own columns: an id that the other rows lack would be refused."""
    source = slide.source
    known = {name for own in run.slides for name in own.row}
    row = {k: v for k, v in columns_of(source).items() if k in known or not run.is_of_slides}
    row[RESOLUTION] = _unstated_resolution(slide)
    row |= {"path": source.file, "patient": patient_of(source, slide.typed, run) or ""}
    row["annotations"] = "" if run.has_diagnoses else source.annotations or ""
    before = _class_named(source.label, run) if run.classes else source.label
    if label := slide.label or before:
        row["label"] = _written(label, run)
        row[FORMER_LABEL] = "" if label == before else source.label or NO_FORMER_LABEL
    return {name: value for name, value in row.items() if value}


def _list(
    row: Row,
    rectangles: list[Row],
    name: str,
    run: ReviewedRun,
    result: Corrections,
    *,
    is_new: bool = False,
) -> bool:
    """Whether the slide could be listed. Its label must mean what it would to the run."""
    if run.is_of_slides and run.has_diagnoses and "label" not in row:
        result.remarks[remarks.NO_DIAGNOSIS].append(name)
        return False
    if run.is_of_slides and not (run.has_diagnoses or "annotations" in row or _is_whole(row, run)):
        if run.settings.unoutlined and ("label" in row or is_new):
            result.remarks[remarks.NO_OUTLINES].append(name)
            return False
        if "label" in row:
            row[remarks.SLIDE_VERDICT] = row.pop("label")
            row.pop(FORMER_LABEL, None)
            result.remarks[remarks.ONLY_NOTED].append(name)
    result.rows += [row, *rectangles]
    result.tiles += len(rectangles)
    return True


def _is_whole(row: Row, run: ReviewedRun) -> bool:
    """Among outlined slides, a label may hold for all of a slide's tissue, as `normal` does."""
    settings = run.settings
    if settings.label_level == "image" and not any("annotations" in s.row for s in run.slides):
        return "label" in row
    trusted = {
        _class_named(name, run) for name in [*settings.whole_slide_labels, settings.unoutlined]
    }
    return _class_named(row.get("label"), run) in trusted - {None}


def _class_named(name: str | None, run: ReviewedRun) -> str | None:
    """The run's class for a name in the user's files."""
    mapped = (name and run.settings.mapped(name)) or ""
    return next((each for each in run.classes if each.casefold() == mapped.casefold()), None)


def _written(label: str, run: ReviewedRun) -> str:
    """Outlines are read through `data.label_map` again, and so are the labels beside them."""
    names = [label, *run.settings.label_map] if run.is_of_slides else []
    return next((name for name in names if _class_named(name, run) == label), label)


def _rectangle(slide: Row, box: Box, label: str, former: str) -> Row:
    shared = {name: slide[name] for name in ("path", "patient", "split") if name in slide}
    place = dict(zip(BOX_COLUMNS, map(str, box), strict=True))
    return shared | {"label": label} | place | ({FORMER_LABEL: former} if former else {})


def _name_every_patient(rows: list[Row], run: ReviewedRun) -> None:
    """A manifest names all or none. A slide with none has been its own."""
    groups = {slide.row["path"]: slide.group for slide in run.slides}
    for row in rows:
        row.setdefault("patient", groups.get(row["path"]) or stem_of(row["path"]))


def _is_replaced(file: str, digest: str) -> bool:
    try:
        return fingerprint_at(file) != digest
    except OSError:
        return False


def _unstated_resolution(slide: Judged) -> str:
    """The one that it was classified at, unless its file says the same."""
    used = slide.source.columns.get(RESOLUTION, "")
    if is_url(slide.source.file):  # To ask the file would be to fetch it.
        return used
    try:
        stated = Slide(Path(slide.source.file)).microns_per_pixel
    except InputError:
        return used
    return "" if stated and str(stated[0]) == used else used
