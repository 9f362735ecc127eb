"""What `histoline slide` would write for a made slide, from a model that knows its plan."""

import os

from histoline.imaging.fingerprint import fingerprint
from histoline.imaging.slides import Slide
from histoline.model.shift import Shift
from histoline.serving.slides.findings import Findings
from histoline.serving.slides.record import RECORD_FILE, Grid, Options, Quality, SlideRecord, Source
from histoline.serving.slides.regions import RegionTally, outlines
from histoline.serving.slides.results import TILES_FILE, TileRow
from histoline.serving.slides.tables import tile_table

SURE = 0.9


def write_results(results, made, classes, *, flagged=(), has_attention=False, source=(), **fields):
    """The slide is called the last class if it has any. `fields` replace the record's."""
    folder, slide, step = results / made.file.stem, Slide(made.file), (round(made.step),) * 2
    folder.mkdir(parents=True, exist_ok=True)
    grid, microns = Grid(width=slide.width, height=slide.height, step=step), (0.5, 0.5)
    findings, positive = Findings.blank(grid, microns, list(classes)), classes[-1]
    weights = {place: 1 + 99 * (label == positive) for place, label in made.plan.items()}
    with tile_table(folder / TILES_FILE, classes, has_attention=has_attention) as write:
        for (column, row), label in made.plan.items():
            share = weights[column, row] / sum(weights.values())
            findings.found[row, column], findings.shares[row, column] = classes.index(label), share
            flags, box = ("blur",) * ((column, row) in flagged), findings.box(column, row)
            write(TileRow(box, label, _odds(label, classes), 0.25, flags, 1, 1, "", share))
    findings.counted[:], findings.confidence[:] = findings.found >= 0, SURE
    regions = RegionTally(findings.classes, positive)
    for outline in outlines(findings, has_attention=has_attention):
        regions.add(outline.region)
    called = positive if positive in made.plan.values() else classes[0]
    options = Options(
        tile_size=step, slide_mpp=microns, model_mpp=0.5, min_tissue=0.1, top=0, fast=False
    )
    record = SlideRecord(
        source=Source(name=made.file.name, file=str(made.file), **dict(source)),
        relative_file=os.path.relpath(made.file, folder),
        fingerprint=fingerprint(made.file),
        model_id="made",
        version=1,
        classes=classes,
        positive_class=positive,
        has_attention=has_attention,
        options=options,
        grid=grid,
        predicted=called,
        probabilities=_odds(called, classes),
        rule="",
        areas=regions.areas,
        largest=regions.largest,
        regions=regions.ranked,
        deciding=[],
        quality=Quality(tiles=len(made.plan), left_out={}, flagged=0, flags={}, deferred=0),
        shift=Shift(verdict="alike", words="", images=len(made.plan), patients=1),
    ).model_copy(update=fields)
    (folder / f".{RECORD_FILE}").write_bytes(record.as_bytes())
    (folder / f".{RECORD_FILE}").replace(folder / RECORD_FILE)
    return record


def _odds(label, classes):
    return {name: SURE if name == label else (1 - SURE) / (len(classes) - 1) for name in classes}
