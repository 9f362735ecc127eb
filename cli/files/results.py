"""The table that `predict --csv` writes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Self

from histoline.common.bucket_paths import as_path
from histoline.common.spreadsheet import Cell, as_typed, csv_bytes
from histoline.datasets.unlabelled import Entry
from histoline.pipeline.outputs import Kind, header_of

if TYPE_CHECKING:
    from histoline.serving.client import Prediction

FIRST_COLUMNS = "path", "predicted"
LAST_COLUMNS = "uncertainty", "flags", "version"
DEFERRED, PROBABILITY, RENAMED = "deferred", "p_", "manifest_"
NEGATIVE_NUMBER = re.compile(r"-(0|[1-9][0-9]*)(\.[0-9]+)?")


@dataclass(frozen=True)
class ResultsTable:
    entries: Sequence[Entry]
    carried: dict[str, str]  # The manifests' headings, each with its name here.

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Self:
        return cls(entries, _without_clashes(h for entry in entries for h in entry.cells))

    @property
    def kind(self) -> Kind:
        return Kind("an earlier table of predictions", self._recognises)

    def content(self, results: Mapping[Path, "Prediction"], *, fast: bool) -> bytes:
        classes = list(dict.fromkeys(n for each in results.values() for n in each.probabilities))
        header = [*FIRST_COLUMNS, *(PROBABILITY + name for name in classes), *LAST_COLUMNS]
        rows: list[list[Cell]] = [
            [
                entry.path,
                each.label,
                *map(each.probabilities.get, classes),
                each.uncertainty,
                " ".join(each.flags),
                each.version,
                *([int(bool(each.deferred))] if fast else []),
                *(_as_cell(entry.cells.get(heading, "")) for heading in self.carried),
            ]
            for entry in self.entries
            if (each := results.get(as_path(entry.location)))
        ]
        return csv_bytes([[*header, *[DEFERRED] * fast, *self.carried.values()], *rows])

    def _recognises(self, file: Path) -> bool:
        """Not so once the user has added a column that these manifests do not have."""
        header = [name for name in header_of(file) if as_typed(name) not in self.carried.values()]
        fixed = [name for name in header if not name.startswith(PROBABILITY)]
        usual = [*FIRST_COLUMNS, *LAST_COLUMNS]
        return fixed != header and fixed in (usual, [*usual, DEFERRED])


def _without_clashes(headings: Iterable[str]) -> dict[str, str]:
    """Programs find the probabilities by their prefix, so no other column may have it."""
    names, own = {each: each for each in headings}, {*FIRST_COLUMNS, *LAST_COLUMNS, DEFERRED}
    for heading in names:
        if heading.casefold() in own or heading.casefold().startswith(PROBABILITY):
            taken, name = {each.casefold() for each in names.values()}, heading
            while name.casefold() in taken:
                name = RENAMED + name
            names[heading] = name
    return names


def _as_cell(text: str) -> Cell:
    """A negative number is no formula, and an apostrophe would spoil it for every program."""
    is_number = NEGATIVE_NUMBER.fullmatch(text) and str(Decimal(text)) == text
    return Decimal(text) if is_number else text
