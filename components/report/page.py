"""Renders the self-contained HTML report."""

from collections import Counter

from histoline.components.data.inventory import SPLITS, Listing
from histoline.components.evaluation.slices import images_by_slice, shown_as
from histoline.components.report.gallery import Gallery
from histoline.components.report.plots import draw_curves, draw_plots
from histoline.components.report.run_record import RunRecord
from histoline.components.report.templating import TEMPLATES, render
from histoline.imaging.overlay import css_colours
from histoline.serving.answers import FLAGS


def render_page(record: RunRecord, gallery: Gallery) -> str:
    images = {split: record.inventory.split(split) for split in SPLITS}
    return render(
        TEMPLATES / "report.html.j2",
        run=record,
        overall=record.evaluation.overall,
        counts={split: Counter(image.label for image in each) for split, each in images.items()},
        groups={split: {i.group for i in each if i.group} for split, each in images.items()},
        slice_tables=_slice_tables(record),
        plots=draw_plots(record),
        curves={name: draw_curves(each) for name, each in record.training.histories.items()},
        mistakes=[case for case in gallery.cases if case.predicted != case.image.label],
        successes=[case for case in gallery.cases if case.predicted == case.image.label],
        legend=css_colours("rainbow"),
        flag_names=FLAGS | {"any": "Any flag", "none": "No flag"},
    )


def _slice_tables(record: RunRecord) -> dict[str, list[tuple[str, str]]]:
    """For each table's title, its rows: a caption and a slice's name. Classes have their own."""
    tables = {}
    for features in record.evaluation.slicings:
        slices = images_by_slice(record.inventory.split("test"), [features])
        if slices and features not in [(), ("label",)]:
            tables[" and ".join(map(shown_as, features))] = [
                (", ".join(_caption(images[0], each) for each in features), name)
                for name, images in slices.items()
            ]
    return tables


def _caption(image: Listing, feature: str) -> str:
    unit = "\N{MULTIPLICATION SIGN}" if feature == "magnification" else ""
    return f"{image.feature(feature)}{unit}"
