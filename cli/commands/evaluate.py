"""`histoline evaluate`."""

import contextlib
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from histoline.cli.files.cohort_folder import cohort_folder
from histoline.cli.model_source import ModelSource
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.common.locations import absolute
from histoline.common.spreading.on_dask import check_cluster
from histoline.common.spreadsheet import csv_bytes
from histoline.common.wording import counted
from histoline.datasets.bags import as_scored
from histoline.datasets.slides.counts import TILING_FILE, tiling_table
from histoline.evaluation.cohort.record import CohortRecord
from histoline.evaluation.patient_table import PATIENTS_FILE
from histoline.evaluation.report.console import show_cohort
from histoline.evaluation.report.gallery import Gallery, draw_gallery
from histoline.evaluation.report.metrics import METRICS_FILE, REPORT_FILE, CohortMetrics
from histoline.evaluation.report.predictions import (
    LEFT_OUT_FILE,
    TEST_FILE,
    left_out_table,
    predictions_table,
)
from histoline.model.shift import ShiftTally
from histoline.pipeline.cohort import read_cohort
from histoline.pipeline.model_history import History, history_of
from histoline.pipeline.outputs import Output, write_together
from histoline.pipeline.preflight import check_apart
from histoline.serving.places import on_disk, shared_through
from histoline.serving.versions import find_version
from histoline.settings.config import Config, config_within
from histoline.settings.data import TileSettings

SCRATCH = ".histoline-tiles-"
SETTINGS = [
    "data.label_map",
    "data.positive_class",
    "data.columns",
    "data.folders",
    "data.group_pattern",
    "data.magnifications",
    "data.skip_unreadable",
    "data.test_has_own_ids",
    "data.label_level",
    *(f"data.{name}" for name in TileSettings.model_fields if name != "tile_size"),
    "dask.scheduler",
    "evaluation.slices",
    "task",
]


def evaluate_cohort(
    data: str, source: ModelSource, out: Path, overrides: Sequence[str], display: Display
) -> None:
    config = _settings(overrides, source)
    source.check(display)
    check_apart(out.resolve(), data, config)
    if config.dask.scheduler:
        check_cluster(config.dask.scheduler)
    with cohort_folder(out) as outputs, _scratch(out, config) as tiles:
        display.log_to()
        record, gallery = _score(data, source, config, display, Path(tiles))
        with display.step("Report"):
            metrics = record.metrics()
            _write(record, metrics, gallery, outputs)
    show_cohort(metrics, display)
    display.say(f"Report: {out / REPORT_FILE}")


def _scratch(out: Path, config: Config) -> tempfile.TemporaryDirectory[str]:
    """Call it under the lock of `out`."""
    # A command that was killed, or a worker that outlived it, may have left tiles.
    for stale in out.glob(f"{SCRATCH}*"):
        shutil.rmtree(stale, ignore_errors=True)
    # Workers do not see this machine's temporary folder.
    parent = out.resolve() if config.dask.scheduler else None
    return tempfile.TemporaryDirectory(prefix=SCRATCH, dir=parent)


def _settings(overrides: Sequence[str], source: ModelSource) -> Config:
    config = config_within(SETTINGS, overrides, "evaluate")
    idle = {
        "data.columns.split does nothing: every row is scored": config.data.columns.get("split"),
        "task=binary does nothing: the model has its classes": config.task == "binary",
        "data.test_has_own_ids does nothing with --server, whose patients are not known": (
            config.data.test_has_own_ids and source.server
        ),
        "dask.scheduler does nothing with --server, which scores the images itself": (
            config.dask.scheduler and source.server
        ),
    }
    if reasons := [reason for reason, holds in idle.items() if holds]:
        raise InputError("\n".join(reasons))
    return config


def _score(
    data: str, source: ModelSource, config: Config, display: Display, tiles: Path
) -> tuple[CohortRecord, Gallery]:
    cohort = found = None
    with contextlib.ExitStack() as stack:
        if source.folder:  # Then a mistake in the data is reported before TensorFlow loads.
            saved = on_disk(found := find_version(source.folder, source.name))
            history = history_of(saved, source.folder, by_ids=not config.data.test_has_own_ids)
            cohort = read_cohort(data, config, history, display, tiles)
            shared = shared_through(saved, tiles, always=bool(config.dask.scheduler))
            # By its own folder, since a run may push another meanwhile.
            source = ModelSource(None, stack.enter_context(shared), None)
        model, version = stack.enter_context(source.one_version(display))
        from histoline.datasets.samples import samples_of
        from histoline.evaluation.cohort.scoring import ask_about, score_answers

        info = model.info()
        cohort = cohort or read_cohort(data, config, History(info), display, tiles)
        with display.step("Classifying") as line:
            skips, tally = config.data.skip_unreadable, ShiftTally(info.reference)
            inventory, answers = ask_about(
                model, cohort.inventory, tally, cohort.spread, skip_refused=skips
            )
            images = inventory.images
            results = score_answers(inventory, answers, info, cohort.positive, cohort.slicings)
            line.summary = counted(len(images), "image")
        with display.step("Heatmaps") as line:
            scored = as_scored(inventory).images
            gallery = draw_gallery(model, scored, samples_of(images, info.classes), results)
            line.summary = f"faithfulness {gallery.faithfulness.score:+.2f}"
    record = CohortRecord(
        inventory=inventory,
        evaluation=results,
        faithfulness=gallery.faithfulness,
        model=info,
        data=absolute(data),
        source=source.server or absolute(str(found)),
        version=version,
        overlap=cohort.overlap,
        lineage=cohort.lineage,
        shift=tally.shift(),
    )
    return record, gallery


def _write(
    record: CohortRecord, metrics: CohortMetrics, gallery: Gallery, outputs: dict[str, Output]
) -> None:
    from histoline.evaluation.report.page import render_cohort_page  # Slow to import.

    results = record.evaluation
    rows = ((image, results.probabilities[image.path]) for image in record.scored.images)
    contents = {
        METRICS_FILE: metrics.model_dump_json(indent=2).encode(),
        REPORT_FILE: render_cohort_page(record, metrics.summary, gallery).encode(),
        TEST_FILE: csv_bytes(
            predictions_table(results.classes, rows, results.point, results.deciding)
        ),
        LEFT_OUT_FILE: csv_bytes(left_out_table(record.inventory.left_out)),
    }
    if results.by_patient:
        contents[PATIENTS_FILE] = csv_bytes(results.by_patient.table(record.model))
    if record.inventory.slides:
        contents[TILING_FILE] = csv_bytes(tiling_table(record.inventory.slides))
    outputs[PATIENTS_FILE].check()
    write_together({outputs[name]: content for name, content in contents.items()})
    for name in outputs.keys() - contents.keys():  # An earlier cohort's would pass for this one's.
        outputs[name].path.unlink(missing_ok=True)
