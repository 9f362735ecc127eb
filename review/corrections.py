"""Turns verdicts into a manifest for `histoline run`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from histoline.common.spreadsheet import Cell
from histoline.datasets.cells import EXTERNAL, FORMER_LABEL, NO_FORMER_LABEL, as_manifest_cell
from histoline.review.cases import ReviewedRun
from histoline.review.remarks import DISPUTED, FOREIGN, NEW_PATIENT, NO_PATIENT, UNREAD
from histoline.review.rulings import Ruling, rulings, typed_patient
from histoline.review.slides.additions import Judged, judged_slides, placement
from histoline.review.store import Store

FIRST_COLUMNS = "path", "label", "annotations", "patient", "split"
ORIGINAL_NAME = "original_name"  # Of a dropped image, whose file is named after its pixels.


@dataclass
class Corrections:
    unit: Literal["Images", "Slides"] = "Images"
    rows: list[dict[str, str]] = field(default_factory=list)
    changed: int = 0
    changed_in_test: int = 0
    added: int = 0
    tiles: int = 0  # The rows that are rectangles on slides.
    # What a reviewer should know, each with the images or patients that it is about.
    remarks: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def table(self) -> list[Sequence[Cell]]:
        """It always has the column of former labels, by which a later export knows it."""
        present = dict.fromkeys([*(name for row in self.rows for name in row), FORMER_LABEL])
        columns = [c for c in dict.fromkeys([*FIRST_COLUMNS, *present]) if c in present]
        return [columns, *([as_manifest_cell(row.get(c)) for c in columns] for row in self.rows)]

    def describe(self) -> list[str]:
        lines = [
            f"{self.unit}: {len(self.rows) - self.tiles:,}. Labels changed: {self.changed:,}, of "
            f"which in the test split: {self.changed_in_test:,}. New {self.unit.lower()}: "
            f"{self.added:,}.{f' Verdicts on tiles: {self.tiles:,}.' * bool(self.tiles)}"
        ]
        return lines + [f"{remark}: {'; '.join(names)}" for remark, names in self.remarks.items()]

    def remark(self, ruling: Ruling | None, name: str) -> None:
        if ruling and ruling.has_foreign_label:
            self.remarks[FOREIGN].append(name)
        if ruling and ruling.is_disputed:
            self.remarks[DISPUTED].append(name)

    def relabel(self, row: dict[str, str], label: str) -> None:
        if former := row.get("label"):
            row.setdefault(FORMER_LABEL, former)  # After several reviews, still the first label.
            if row.get("subtype") == former:
                row["subtype"] = label
        row["label"] = label
        self.changed += 1
        self.changed_in_test += row["split"] in ("test", EXTERNAL)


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
    _keep(run, ruled, result)
    for digest, (name, _) in store.uploads().items():
        if digest not in run.by_digest:
            result.remark(ruled.get(digest), name)
    for addition in additions(run, ruled, store):
        _add(addition, run.patients, result)
    # A tile's class is no patient's diagnosis, so such a run has its tiles among the slides.
    if run.cases and not (run.is_of_slides or run.has_diagnoses):
        for slide in judged_slides(run, ruled, store).values():
            _add_tiles(slide, run, store, result)
    return result


def additions(run: ReviewedRun, ruled: dict[str, Ruling], store: Store) -> list[Addition]:
    """Where others have patients, one without is left out: it could be a tested patient's."""
    labelled = []
    for digest, (name, file) in store.uploads().items():
        if digest not in run.by_digest and (ruling := ruled.get(digest)) and ruling.label:
            row = {"path": str(file), "label": ruling.label, ORIGINAL_NAME: name}
            patient = run.patient_of(name, typed_patient(ruling))
            labelled.append((digest, name, row, patient and run.as_known(patient)))
    needs_patient = bool(run.patients) if run.classes else any(each for *_, each in labelled)
    return [
        Addition(
            digest,
            name,
            row | ({"patient": patient} if needs_patient and patient else {}),
            needs_patient and not patient,
        )
        for digest, name, row, patient in labelled
    ]


def _keep(run: ReviewedRun, ruled: dict[str, Ruling], result: Corrections) -> None:
    for case in (case for case in run.bags or run.cases if not case.is_cut):
        result.remark(ruled.get(case.identity), case.name)
    for case in (case for case in run.cases if not case.is_cut):
        row, ruling = dict(case.row), ruled.get(case.bag or case.identity)
        if ruling and ruling.label and ruling.label != case.label:
            result.relabel(row, ruling.label)
        result.rows.append(row)


def _add(addition: Addition, known: list[str], result: Corrections) -> None:
    if addition.is_left_out:
        result.remarks[NO_PATIENT].append(addition.name)
        return
    if known and (patient := addition.row["patient"]) not in known:
        result.remarks[NEW_PATIENT].append(f"{patient} ({addition.name})")
    result.rows.append(addition.row | {FORMER_LABEL: NO_FORMER_LABEL})
    result.added += 1


def _add_tiles(slide: Judged, run: ReviewedRun, store: Store, result: Corrections) -> None:
    """Those that were cut from a slide when they were judged."""
    placed = placement(slide, run)
    for place, label in slide.tile_labels.items():
        name, file = place.name(slide.name), store.tile_file(place.digest)
        if place.digest in run.by_digest:
            continue
        if obstacle := placed.obstacle or (not file.exists() and UNREAD):
            result.remarks[obstacle].append(name)
            continue
        row = {"path": str(file), "label": label, "split": placed.split, ORIGINAL_NAME: name}
        row |= {"patient": placed.patient} if run.patients and placed.patient else {}
        _add(Addition(place.digest, name, row, is_left_out=False), run.patients, result)
