"""The folder that `evaluate` writes. Its files are replaced together."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from histoline.common.errors import InputError
from histoline.datasets.slides.counts import TILING_FILE, is_tiling_header
from histoline.evaluation.patient_figures import LABEL
from histoline.evaluation.patient_table import PATIENTS_FILE, fixed_columns, without_classes
from histoline.evaluation.report.metrics import METRICS_FILE, REPORT_FILE
from histoline.evaluation.report.predictions import DECIDING, LEFT_OUT_FILE, TEST_FILE
from histoline.pipeline.outputs import Kind, Output, header_of, locked_folder, start_of


def _is_metrics(file: Path) -> bool:
    return bool(re.match(r'{\s*"format_version": 1,\s*"protocol": "cohort"', start_of(file)))


def _is_report(file: Path) -> bool:
    return "<title>Histoline evaluation of " in start_of(file)


def _table(*columns: str) -> Kind:
    def recognises(file: Path) -> bool:
        """A run and a sweep have tables with the same headers."""
        marked = (
            (_is_metrics, file.with_name(METRICS_FILE)),
            (_is_report, file.with_name(REPORT_FILE)),
        )
        fixed = without_classes(name for name in header_of(file) if name != DECIDING)
        return fixed == columns and any(own.is_file() and test(own) for test, own in marked)

    return Kind("a table from an earlier `evaluate`", recognises)


KINDS = {
    METRICS_FILE: Kind("from an earlier `evaluate`", _is_metrics),
    REPORT_FILE: Kind("a report from an earlier `evaluate`", _is_report),
    TEST_FILE: _table("path", "group", "label", "predicted"),
    PATIENTS_FILE: _table(*fixed_columns(LABEL)),
    LEFT_OUT_FILE: _table("path", "reason"),
    TILING_FILE: Kind(
        "a table from an earlier `evaluate`", lambda file: is_tiling_header(header_of(file))
    ),
}


@contextlib.contextmanager
def cohort_folder(path: Path) -> Iterator[dict[str, Output]]:
    """Its files, by name."""
    busy = InputError(f"Another command is writing to {path}. Give --out another folder.")
    with locked_folder(path, busy):
        outputs = {name: Output("--out", path / name, kind) for name, kind in KINDS.items()}
        for output in outputs.values():
            output.check()
        yield outputs
