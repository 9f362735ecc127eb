"""Turns verdicts into a manifest for `histoline run`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from histoline.serving.review.cases import Case
from histoline.serving.review.store import Store, Verdict
from histoline.serving.spreadsheet import FORMER_LABEL, NO_FORMER_LABEL, Cell

FIRST_COLUMNS = "path", "label", "patient", "split"


@dataclass
class Corrections:
    rows: list[dict[str, str]] = field(default_factory=list)
    changed: int = 0
    changed_in_test: int = 0
    added: int = 0
    # Names of the images on which a verdict had no effect.
    disputed: list[str] = field(default_factory=list)
    without_patient: list[str] = field(default_factory=list)

    def table(self) -> list[Sequence[Cell]]:
        present = dict.fromkeys(name for row in self.rows for name in row)
        columns = [c for c in dict.fromkeys([*FIRST_COLUMNS, *present]) if c in present]
        return [columns, *([row.get(name) for name in columns] for row in self.rows)]

    def describe(self) -> list[str]:
        lines = [
            f"Images: {len(self.rows):,}. Labels changed: {self.changed:,}, of which in the test "
            f"split: {self.changed_in_test:,}. New images: {self.added:,}."
        ]
        if self.disputed:
            lines += [f"Left as they were, since reviewers disagree: {', '.join(self.disputed)}"]
        if self.without_patient:
            lines += [f"Left out until they have a patient: {', '.join(self.without_patient)}"]
        return lines


def correct(cases: Sequence[Case], store: Store) -> Corrections:
    """A correction holds for every copy of the image, and for every model version."""
    verdicts, result = store.verdicts(), Corrections()
    identities = {case.digest: case.identity for case in cases}
    labels = _labels(verdicts, identities)
    for case in cases:
        row, given = dict(case.row), labels.get(case.identity, set())
        if len(given) > 1:
            result.disputed.append(case.name)
        elif given - {case.label}:
            _relabel(row, *given)
            result.changed += 1
            result.changed_in_test += row["split"] in ("test", "external")
        result.rows.append(row)

    patients = {each.digest: each.patient for each in verdicts if each.patient}
    dropped = {
        d: each for d, each in store.uploads().items() if d in labels and d not in identities
    }
    needs_patient = has_patients(cases) if cases else bool(dropped.keys() & patients.keys())
    for digest, (name, file) in dropped.items():
        if len(labels[digest]) > 1:
            result.disputed.append(name)
        elif needs_patient and digest not in patients:  # It could be a tested patient's.
            result.without_patient.append(name)
        else:
            row = {"path": str(file), "label": min(labels[digest]), FORMER_LABEL: NO_FORMER_LABEL}
            result.rows.append(row | ({"patient": patients[digest]} if needs_patient else {}))
            result.added += 1
    return result


def has_patients(cases: Sequence[Case]) -> bool:
    return any("patient" in case.row and case.row["split"] == "train" for case in cases)


def _labels(verdicts: list[Verdict], identities: dict[str, str]) -> dict[str, set[str]]:
    """For each identity, the labels that its reviewers last gave it."""
    last = {(identities.get(v.digest, v.digest), v.reviewer): v.label for v in verdicts if v.label}
    labels = defaultdict(set)
    for (identity, _), label in last.items():
        labels[identity].add(label)
    return dict(labels)


def _relabel(row: dict[str, str], label: str) -> None:
    row.setdefault(FORMER_LABEL, row["label"])  # After several reviews, still the first label.
    if row.get("subtype") == row["label"]:
        row["subtype"] = label
    row["label"] = label
