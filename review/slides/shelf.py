"""The slides in a folder of results, which `histoline slide` may still be filling."""

import contextlib
import csv
import functools
import threading
from dataclasses import dataclass
from pathlib import Path

from histoline.common.errors import InputError
from histoline.common.spreadsheet import as_typed
from histoline.pipeline.outputs import LOCK_FILE
from histoline.review.cases import UnknownCase
from histoline.review.slides.result import Caches, Result, Stamp, stamp_of
from histoline.serving.slides.record import RECORD_FILE, SlideRecord
from histoline.serving.slides.results import SLIDES_FILE, FinishedSlide

WANTED = "--slides takes the folder that `histoline slide --out` wrote"


@dataclass(frozen=True)
class Look:
    results: list[Result]
    problems: list[str]
    missing: list[str]  # The slides that have no results, each with the cause.


class Shelf:
    def __init__(self, folder: Path) -> None:
        self.folder, self._caches = folder.absolute(), Caches()
        self._by_folder: dict[Path, Result] = {}
        # All that were ever seen, so that a verdict outlasts the results that it was given on.
        self._by_digest: dict[str, Result] = {}
        self._lock = threading.Lock()

    def check(self) -> None:
        """An empty folder may be about to fill."""
        self._require_folder()
        signs = SLIDES_FILE, RECORD_FILE, f"*/{RECORD_FILE}", LOCK_FILE
        if any(self.folder.glob("[!.]*")) and not any(any(self.folder.glob(s)) for s in signs):
            raise InputError(f"{WANTED}, and {self.folder} holds no results with a {RECORD_FILE}")

    def look(self) -> Look:
        """Reads only the records that are new. Of two copies of a slide, the first is listed."""
        results: dict[str, Result] = {}
        problems = []
        with self._lock:
            self._require_folder()
            for folder in self.folder, *sorted(self.folder.iterdir()):
                try:
                    if result := self._read(folder):
                        results.setdefault(result.digest, result)
                except InputError as error:
                    problems.append(str(error))
            self._by_digest |= results
        table = self.folder / SLIDES_FILE
        return Look(list(results.values()), problems, _missing(table, stamp_of(table)))

    def find(self, digest: str) -> Result | None:
        if not self._by_digest:  # A page that was open before this process began.
            with contextlib.suppress(InputError):
                self.look()
        return self._by_digest.get(digest)

    def __getitem__(self, digest: str) -> Result:
        if result := self.find(digest):
            return result
        raise UnknownCase(f"This slide has no results in {self.folder}")

    def _require_folder(self) -> None:
        if not self.folder.is_dir():
            problem = "is a file" if self.folder.exists() else "does not exist"
            raise InputError(f"{WANTED}, and {self.folder} {problem}")

    def _read(self, folder: Path) -> Result | None:
        if not (stamp := stamp_of(folder / RECORD_FILE)):
            return None
        known = self._by_folder.get(folder)
        if not known or known.stamp != stamp:
            finished = FinishedSlide(folder, SlideRecord.read(folder))
            known = self._by_folder[folder] = Result(finished, stamp, self._caches)
        return known


@functools.lru_cache(1)
def _missing(table: Path, _: Stamp | None) -> list[str]:
    """A list that lacks a slide must not pass for the whole."""
    with (
        contextlib.suppress(OSError, KeyError, csv.Error),
        table.open(newline="", encoding="utf-8-sig", errors="replace") as text,
    ):
        failed = (row for row in csv.DictReader(text) if row["error"])
        return [f"{as_typed(row['slide'])}: {as_typed(row['error'])}" for row in failed]
    return []
