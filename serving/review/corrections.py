"""Turns verdicts into a manifest for `histoline run`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from histoline.serving.review.cases import ReviewedRun
from histoline.serving.review.store import Store, Verdict
from histoline.serving.spreadsheet import (
    EXTERNAL,
    FORMER_LABEL,
    NO_FORMER_LABEL,
    Cell,
    as_manifest_cell,
)

FIRST_COLUMNS = "path", "label", "patient", "split"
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


def correct(run: ReviewedRun, store: Store) -> Corrections:
    """A correction holds for every copy of the image, and for every model version."""
    verdicts, result = store.verdicts(), Corrections()
    identities = {case.digest: case.identity for case in run.cases}
    classes = {case.label for case in run.cases}
    about = defaultdict(list)
    for verdict in verdicts:
        about[identities.get(verdict.digest, verdict.digest)].append(verdict)

    def label_for(identity: str, name: str) -> str | None:
        given, denied = _opinions(about.get(identity, []))
        if classes and (foreign := given - classes):  # From a model with other classes.
            result.remarks[FOREIGN].append(name)
            given -= foreign
        if len(given) > 1 or given & denied:
            result.remarks[DISPUTED].append(name)
            return None
        return next(iter(given), None)

    for case in run.cases:
        row = dict(case.row)
        if (label := label_for(case.identity, case.name)) and label != case.label:
            _relabel(row, label)
            result.changed += 1
            result.changed_in_test += row["split"] in ("test", EXTERNAL)
        result.rows.append(row)
    typed = {each.digest: each.patient for each in verdicts if each.patient}
    dropped = [
        (name, file, label, run.patient_of(name, typed.get(digest, "")))
        for digest, (name, file) in store.uploads().items()
        if digest not in identities and (label := label_for(digest, name))
    ]
    _add(dropped, run, result)
    return result


def _add(
    dropped: list[tuple[str, Path, str, str | None]], run: ReviewedRun, result: Corrections
) -> None:
    known = run.patients
    needs_patient = bool(known) if run.cases else any(patient for *_, patient in dropped)
    for name, file, label, patient in dropped:
        row = {"path": str(file), "label": label, FORMER_LABEL: NO_FORMER_LABEL}
        patient = patient and _as_known(patient, known)
        if needs_patient and patient is None:  # It could be a tested patient's.
            result.remarks[NO_PATIENT].append(name)
            continue
        if needs_patient and patient:
            row["patient"] = patient
            if known and patient not in known:
                result.remarks[NEW_PATIENT].append(f"{patient} ({name})")
        result.rows.append(row)
        result.added += 1


def _as_known(typed: str, known: list[str]) -> str | None:
    """p 7 is the run's P-007, and must follow its split. None where it could be either of two."""

    def parts(patient: str) -> list[str]:
        return [part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", patient.casefold())]

    alike = [each for each in known if parts(each) == parts(typed)]
    if typed in known or not alike:
        return typed
    return alike[0] if len({each.casefold() for each in alike}) == 1 else None


def _opinions(verdicts: list[Verdict]) -> tuple[set[str], set[str]]:
    """The labels that an image's reviewers still give it, and those that they deny."""
    given: dict[str, str] = {}
    denied: set[tuple[str, str]] = set()
    for each in verdicts:
        if each.class_agrees is False:
            denied.add((each.reviewer, each.predicted))
        if each.label:
            given[each.reviewer] = each.label
            denied.discard((each.reviewer, each.label))
    return {label for _, label in given.items() - denied}, {label for _, label in denied}


def _relabel(row: dict[str, str], label: str) -> None:
    row.setdefault(FORMER_LABEL, row["label"])  # After several reviews, still the first label.
    if row.get("subtype") == row["label"]:
        row["subtype"] = label
    row["label"] = label
