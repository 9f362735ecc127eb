"""Turns verdicts into a manifest for `histoline run`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from histoline.common.spreadsheet import Cell
from histoline.datasets.cells import EXTERNAL, FORMER_LABEL, NO_FORMER_LABEL, as_manifest_cell
from histoline.review.cases import ReviewedRun
from histoline.review.rulings import Ruling, rulings
from histoline.review.store import Store

FIRST_COLUMNS = "path", "label", "patient", "split"
ORIGINAL_NAME = "original_name"  # Of a dropped image, whose file is named after its pixels.
DISPUTED = "Not applied, since reviewers disagree"
FOREIGN = "Not applied, since the run has no such class"
NO_PATIENT = "Left out until they have a patient"
NEW_PATIENT = "Taken as new patients. Check that the run has none of them under another id"


@dataclass
class Corrections:
    rows: list[dict[str, str]] = field(default_factory=list)
    changed: int = 0
    changed_in_test: int = 0
    added: int = 0
    # What a reviewer should know, each with the images or patients that it is about.
    remarks: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def table(self) -> list[Sequence[Cell]]:
        """It always has the column of former labels, by which a later export knows it."""
        present = dict.fromkeys([*(name for row in self.rows for name in row), FORMER_LABEL])
        columns = [c for c in dict.fromkeys([*FIRST_COLUMNS, *present]) if c in present]
        return [columns, *([as_manifest_cell(row.get(c)) for c in columns] for row in self.rows)]

    def describe(self) -> list[str]:
        lines = [
            f"Images: {len(self.rows):,}. Labels changed: {self.changed:,}, of which in the test "
            f"split: {self.changed_in_test:,}. New images: {self.added:,}."
        ]
        return lines + [f"{remark}: {', '.join(names)}" for remark, names in self.remarks.items()]


@dataclass(frozen=True)
class Addition:
    """A dropped image that has a label."""

    digest: str
    name: str
    row: dict[str, str]
    is_left_out: bool


def correct(run: ReviewedRun, store: Store) -> Corrections:
    """A correction holds for every copy of the image, and for every model version."""
    ruled, result = rulings(run, store.verdicts()), Corrections()
    for case in run.cases:
        row, ruling = dict(case.row), ruled.get(case.identity)
        _remark(ruling, case.name, result)
        if ruling and ruling.label and ruling.label != case.label:
            _relabel(row, ruling.label)
            result.changed += 1
            result.changed_in_test += row["split"] in ("test", EXTERNAL)
        result.rows.append(row)
    for digest, (name, _) in store.uploads().items():
        if digest not in run.by_digest:
            _remark(ruled.get(digest), name, result)
    for addition in additions(run, ruled, store):
        _add(addition, run.patients, result)
    return result


def additions(run: ReviewedRun, ruled: dict[str, Ruling], store: Store) -> list[Addition]:
    """Where others have patients, one without is left out: it could be a tested patient's."""
    labelled = []
    for digest, (name, file) in store.uploads().items():
        if digest not in run.by_digest and (ruling := ruled.get(digest)) and ruling.label:
            row = {"path": str(file), "label": ruling.label, ORIGINAL_NAME: name}
            patient = run.patient_of(name, typed_patient(ruling))
            labelled.append((digest, name, row, patient and _as_known(patient, run.patients)))
    needs_patient = bool(run.patients) if run.cases else any(each for *_, each in labelled)
    return [
        Addition(
            digest,
            name,
            row | ({"patient": patient} if needs_patient and patient else {}),
            needs_patient and not patient,
        )
        for digest, name, row, patient in labelled
    ]


def typed_patient(ruling: Ruling) -> str:
    typed = sorted((each.turn("patient"), each.patient) for each in ruling.verdicts if each.patient)
    return typed[-1][1] if typed else ""


def _remark(ruling: Ruling | None, name: str, result: Corrections) -> None:
    if ruling and ruling.has_foreign_label:
        result.remarks[FOREIGN].append(name)
    if ruling and ruling.is_disputed:
        result.remarks[DISPUTED].append(name)


def _add(addition: Addition, known: list[str], result: Corrections) -> None:
    if addition.is_left_out:
        result.remarks[NO_PATIENT].append(addition.name)
        return
    if known and (patient := addition.row["patient"]) not in known:
        result.remarks[NEW_PATIENT].append(f"{patient} ({addition.name})")
    result.rows.append(addition.row | {FORMER_LABEL: NO_FORMER_LABEL})
    result.added += 1


def _as_known(typed: str, known: list[str]) -> str | None:
    """p 7 is the run's P-007, and must follow its split. None where it could be either of two."""

    def parts(patient: str) -> list[str]:
        return [part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", patient.casefold())]

    alike = [each for each in known if parts(each) == parts(typed)]
    if typed in known or not alike:
        return typed
    return alike[0] if len({each.casefold() for each in alike}) == 1 else None


def _relabel(row: dict[str, str], label: str) -> None:
    row.setdefault(FORMER_LABEL, row["label"])  # After several reviews, still the first label.
    if row.get("subtype") == row["label"]:
        row["subtype"] = label
    row["label"] = label
