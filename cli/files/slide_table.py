"""slides.csv, which holds the answers of one model."""

from collections.abc import Sequence
from pathlib import Path

from histoline.cli.files import slide_kinds as kinds
from histoline.common.spreadsheet import csv_bytes
from histoline.pipeline.outputs import Output
from histoline.serving.slides import summary
from histoline.serving.slides.record import SlideRecord, Source
from histoline.serving.slides.results import SLIDES_FILE

WAITING = "Not classified yet. If the command has ended, run it again."


def table_output(results: Path) -> Output:
    return Output("--out", results / SLIDES_FILE, kinds.SLIDES)


class SlideTable:
    """Rows are kept as bytes, since the whole file is written again after each slide."""

    def __init__(self, results: Path, classes: Sequence[str]) -> None:
        self._results, self._classes = results, classes
        self._rows: dict[Path | str, tuple[str, bytes]] = {}

    def answer(self, folder: Path, record: SlideRecord) -> None:
        row = summary.answered_row(record, folder.relative_to(self._results).as_posix())
        self._rows.pop(record.source.file, None)
        self._rows[folder] = record.source.name, csv_bytes([row])

    def withhold(self, folder: Path | None, source: Source, cause: str) -> None:
        row = summary.unanswered_row(source, cause, self._classes)
        self._rows.pop(source.file, None)  # Its row from before it had a folder.
        self._rows[folder or source.file] = source.name, csv_bytes([row])

    def write(self) -> None:
        rows = (row for _, row in sorted(self._rows.values()))
        header = csv_bytes([summary.header(self._classes)])
        table_output(self._results).write(b"".join([header, *rows]))
