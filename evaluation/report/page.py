"""Renders the self-contained HTML report."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from histoline.datasets.columns import shown_as
from histoline.datasets.inventory import SPLITS, Listing, Split
from histoline.evaluation.cohort.record import CohortRecord
from histoline.evaluation.report.gallery import Case, Gallery
from histoline.evaluation.report.metrics import CohortSummary
from histoline.evaluation.report.plots import draw_curves, draw_plots
from histoline.evaluation.report.run_record import RunRecord
from histoline.evaluation.report.scored import Scored
from histoline.evaluation.report.templating import TEMPLATES, render
from histoline.evaluation.report.weak_spots import mistaken_for, recalls
from histoline.evaluation.results import Evaluation
from histoline.evaluation.scores import describe_point
from histoline.evaluation.slices import images_by_slice
from histoline.imaging.overlay import css_colours
from histoline.model.answers import FLAGS
from histoline.model.explanations.evidence import TYPICAL_LEVEL

# As many as fit across a printed page.
CONFUSION_COLUMNS = 14


@dataclass(frozen=True)
class ClassMistakes:
    name: str
    called: Counter[str]
    cases: list[Case]


def render_page(record: RunRecord, gallery: Gallery) -> str:
    curves = {name: draw_curves(each) for name, each in record.training.histories.items()}
    return _render("report.html.j2", record, gallery, SPLITS, summary=record.summary, curves=curves)


def render_cohort_page(record: CohortRecord, summary: CohortSummary, gallery: Gallery) -> str:
    return _render("cohort.html.j2", record, gallery, ["test"], summary=summary)


def _render(
    template: str, record: Scored, gallery: Gallery, splits: Sequence[Split], **own: object
) -> str:
    images = {split: record.scored.split(split) for split in splits}
    return render(
        TEMPLATES / template,
        **own,
        run=record,
        unit=record.evaluation.unit,
        overall=record.evaluation.overall,
        counts={split: Counter(image.label for image in each) for split, each in images.items()},
        groups={split: {i.group for i in each if i.group} for split, each in images.items()},
        slice_tables=_slice_tables(record),
        plots=draw_plots(record),
        point=(point := record.evaluation.point)
        and describe_point(point, record.evaluation.overall),
        mistakes=_mistakes(record.evaluation, gallery),
        successes=[case for case in gallery.cases if case.predicted == case.image.label],
        legend=css_colours("rainbow"),
        typical_level=TYPICAL_LEVEL,
        confusion_blocks=_confusion_blocks(record.evaluation),
        flag_names=FLAGS | {"any": "Any flag", "none": "No flag"},
    )


def _mistakes(results: Evaluation, gallery: Gallery) -> list[ClassMistakes]:
    """Of each class that has any, the weakest first."""
    wrong = [case for case in gallery.cases if case.predicted != case.image.label]
    return [
        ClassMistakes(name, called, [case for case in wrong if case.image.label == name])
        for name in recalls(results)
        if (called := mistaken_for(results, name))
    ]


def _confusion_blocks(results: Evaluation) -> list[tuple[list[int], tuple[int, ...]]]:
    """The rows and columns of each part of the matrix. One of several omits its empty rows."""
    matrix, classes = results.overall.confusion_matrix, range(len(results.classes))
    is_whole = len(classes) <= CONFUSION_COLUMNS
    return [
        ([row for row in classes if is_whole or any(matrix[row][c] for c in columns)], columns)
        for columns in itertools.batched(classes, CONFUSION_COLUMNS)
    ]


def _slice_tables(record: Scored) -> dict[str, list[tuple[str, str]]]:
    """For each table's title, its rows: a caption and a slice's name. Classes have their own."""
    tables = {}
    for features in record.evaluation.slicings:
        slices = images_by_slice(record.scored.split("test"), [features])
        if slices and features not in [(), ("label",)]:
            tables[" and ".join(map(shown_as, features))] = [
                (", ".join(_caption(images[0], each) for each in features), name)
                for name, images in slices.items()
            ]
    return tables


def _caption(image: Listing, feature: str) -> str:
    unit = "\N{MULTIPLICATION SIGN}" if feature == "magnification" else ""
    return f"{image.feature(feature)}{unit}"
