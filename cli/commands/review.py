"""`histoline review`."""

import contextlib
import csv
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.cli.model_source import ModelSource
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.common.extras import require_extra
from histoline.common.spreadsheet import as_typed, csv_bytes
from histoline.datasets.cells import FORMER_LABEL
from histoline.pipeline.outputs import Kind, claim, header_of, prepare_folder, write_together
from histoline.pipeline.workspace import Workspace
from histoline.review.cases import ReviewedRun
from histoline.review.exports import export
from histoline.review.slides.shelf import Shelf
from histoline.review.store import DATABASE, Store
from histoline.serving.endpoint import address_of, is_loopback, listen
from histoline.settings.stored import data_in

if TYPE_CHECKING:
    from histoline.review.finished_run import FinishedRun

DEFAULT_STORE = Path("histoline-reviews")


@dataclass(frozen=True)
class Review:
    run: "FinishedRun | None"
    store_folder: Path

    def export(self, file: Path, display: Display) -> None:
        if not (self.store_folder / DATABASE).exists():
            raise InputError(f"{self.store_folder} holds no verdicts")
        kind = Kind("an earlier export", self._is_export)
        output = claim("--export", file, kind, display)
        manifests = export(self._reviewed(), Store(self.store_folder))
        if not manifests.main.rows:
            raise InputError(
                "No dropped image has a label yet, nor any slide, so there is nothing to export"
            )
        contents = {output: csv_bytes(manifests.main.table())}
        # A stream has no folder for a second file.
        first = self.store_folder / "reviewed.csv" if output.is_stream else file
        second = first.with_stem(f"{first.stem}-{manifests.beside.unit.lower()}")
        if manifests.beside.rows:
            contents[claim("--export", second, kind, display)] = csv_bytes(manifests.beside.table())
        write_together(contents)
        display.say("\n".join([f"Wrote {file}.", *manifests.describe(str(second))]))
        if self.run:
            display.say(f"To train on it: {self.run.rerun(str(file))}")

    def serve(
        self,
        server: str | None,
        name: str | None,
        host: str,
        port: int,
        names: list[str],
        slides: Path | None,
        display: Display,
    ) -> None:
        source = self._model(server, name)
        source.check(display)
        if shelf := Shelf(slides) if slides else None:
            shelf.check()
        reviewed = self._reviewed()
        with listen(host, port) as listener:
            prepare_folder(self.store_folder)
            store = Store(self.store_folder)
            display.log_to()
            with display.step("Loading the model"):
                import uvicorn

                from histoline.review.app import build_app
                from histoline.review.guard import Guard
                from histoline.review.model import ModelAway
                from histoline.review.session import Session

                model = source.open(retries=0)  # The page retries.
                session = Session(model, reviewed, store, shelf)
                try:
                    session.model.warm_up()
                except ModelAway as error:
                    display.warn(f"{error.__cause__}. The page opens, and keeps trying.")
            address, port = listener.getsockname()[:2]
            display.say(f"Review page: http://{address_of(host, port)}/", "bold green")
            display.say(f"Verdicts are kept in {self.store_folder}. Ctrl-C stops it.")
            if not is_loopback(address):
                display.say("It has no login: all who reach that port see the images.", "yellow")
            config = uvicorn.Config(
                build_app(session, Guard(host, names)),
                access_log=False,
                timeout_graceful_shutdown=10,
            )
            with contextlib.suppress(KeyboardInterrupt):
                uvicorn.Server(config).run([listener])
        display.say("Stopped.")

    def _is_export(self, file: Path) -> bool:
        header = header_of(file)
        if header[:2] != ["path", "label"]:
            return False
        return FORMER_LABEL in header or bool(self.run and _repeats_run(file, self.run))

    def _reviewed(self) -> ReviewedRun:
        return self.run.for_review() if self.run else ReviewedRun()

    def _model(self, server: str | None, name: str | None) -> ModelSource:
        if server is not None:
            name = name or (self.run.config.serving.name if self.run else None)
            return ModelSource(server, None, name)
        if self.run is None:
            raise InputError("Give a workspace, or --server HOST:PORT")
        return ModelSource(None, self.run.saved_model(), None)


def _repeats_run(file: Path, run: "FinishedRun") -> bool:
    """An older export with no correction has no mark, but says just what its run knows."""
    source = data_in((run.folder / "config.yaml").read_text("utf-8"))
    if source is None or os.path.realpath(source) == os.path.realpath(file):
        return False
    known = [case.row for case in run.for_review().cases]
    with file.open(newline="", encoding="utf-8-sig", errors="surrogateescape") as table:
        rows = [{k: as_typed(str(v)) for k, v in row.items() if v} for row in csv.DictReader(table)]
    return len(rows) == len(known) and all(
        "split" in row and row.items() <= own.items() for row, own in zip(rows, known, strict=True)
    )


def open_review(folder: Path | None, run: str, store: Path | None) -> Review:
    if folder is None:
        return Review(None, store or DEFAULT_STORE)
    require_extra("pipeline")
    from histoline.review.finished_run import FinishedRun

    return Review(FinishedRun.find(Workspace(folder.resolve()), run), store or folder / "reviews")
