"""Decides whether a reviewed slide that the run did not have may join its data, and where."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from histoline.datasets.cells import EXTERNAL, FORMER_LABEL
from histoline.datasets.names import read_split
from histoline.datasets.patients import OF_PEOPLE, kind_of
from histoline.datasets.tables import HEADINGS, column_name
from histoline.review.cases import ReviewedRun
from histoline.review.remarks import NO_PATIENT, TESTED
from histoline.review.rulings import Ruling, typed_patient
from histoline.review.slides.places import Place, legible
from histoline.review.store import Store
from histoline.serving.slides.record import Source

BOX_COLUMNS = "x", "y", "width", "height"
OWN_COLUMNS = "path", "label", "patient", "split", "annotations", FORMER_LABEL, *BOX_COLUMNS


@dataclass
class Judged:
    """The rulings on one slide and on its tiles."""

    source: Source
    ruling: Ruling | None = None
    tiles: dict[Place, Ruling] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return legible(self.source.name)

    @property
    def label(self) -> str | None:
        return self.ruling.label if self.ruling else None

    @property
    def tile_labels(self) -> dict[Place, str]:
        return {place: each.label for place, each in self.tiles.items() if each.label}

    @property
    def typed(self) -> str:
        return typed_patient(self.ruling) if self.ruling else ""


@dataclass(frozen=True)
class Placement:
    patient: str | None
    split: str = "train"
    obstacle: str | None = None


def judged_slides(run: ReviewedRun, ruled: dict[str, Ruling], store: Store) -> dict[str, Judged]:
    """By fingerprint: the run's, and those that were judged in the viewer."""
    sources = store.slides() | {
        each.digest: Source(name=each.name, file=each.row["path"]) for each in run.slides
    }
    slides = {digest: Judged(source, ruled.get(digest)) for digest, source in sources.items()}
    for identity, ruling in ruled.items():
        for place in filter(None, map(Place.of, run.digests_of(identity))):
            if place.slide in slides:
                slides[place.slide].tiles[place] = ruling
    return slides


def patient_of(source: Source, typed: str, run: ReviewedRun) -> str | None:
    """Any of its ids that the run knows, so that it follows that patient."""
    named = run.patient_of(Path(source.file).name, "")
    further = [v for k, v in source.columns.items() if kind_of(column_name(k)) in OF_PEOPLE]
    ids = list(filter(None, [source.patient, named, *further, run.patient_of("", typed)]))
    patients = [run.as_known(each) for each in ids]
    if known := [each for each in patients if each in run.sides]:
        return known[0]
    return patients[0] if patients and None not in patients else None


def placement(slide: Judged, run: ReviewedRun) -> Placement:
    """Never in the test split: its label was given in sight of the model's answer."""
    patient = patient_of(slide.source, slide.typed, run)
    if run.patients and not patient:
        return Placement(None, obstacle=NO_PATIENT)
    sides = run.sides.get(patient or "", {"train"}) - {"test", EXTERNAL}
    if not sides or _is_held_out(slide.source, run):
        return Placement(patient, obstacle=TESTED)
    return Placement(patient, min(sides))


def lacking_a_patient(run: ReviewedRun, ruled: dict[str, Ruling], store: Store) -> list[str]:
    return [
        digest
        for digest, slide in judged_slides(run, ruled, store).items()
        if not run.slide_of(digest) and (slide.tile_labels or (slide.label and run.is_of_slides))
        if placement(slide, run).obstacle == NO_PATIENT
    ]


def columns_of(source: Source) -> dict[str, str]:
    """Under the headings that a run gives them. Its split and its rectangles are the review's."""
    named = {column_name(heading): value for heading, value in source.columns.items() if value}
    return {name: value for name, value in named.items() if name not in OWN_COLUMNS}


def _is_held_out(source: Source, run: ReviewedRun) -> bool:
    named = {column_name(heading): value for heading, value in source.columns.items()}
    given = (named.get(heading, "") for heading in HEADINGS["split"])
    if any(read_split(each) == "test" or each.lower() == EXTERNAL for each in given):
        return True
    columns = defaultdict(str, columns_of(source))
    return bool(run.held) and all(
        columns[k].casefold() == v.casefold() for k, v in run.held.items()
    )
