"""The images under review: those of a run, and those dropped on the page."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from histoline.common.errors import InputError, about
from histoline.datasets.cells import EXTERNAL
from histoline.imaging.decode import Picture, decode_picture
from histoline.review.slides.places import Place
from histoline.serving.slides.record import Box
from histoline.settings.data import SourceSettings


class UnknownCase(InputError):
    pass


@dataclass(frozen=True)
class Answer:
    """What a model said of an image before the page showed it."""

    version: str
    predicted: str
    confidence: float
    label_probability: float | None = None
    is_flagged: bool = False


@dataclass(frozen=True)
class Case:
    # Of the pixels, so that a verdict follows an image that is renamed; or a slide's or a Place's.
    digest: str
    identity: str  # Shared by an image's copies and near copies.
    name: str
    read: Callable[[], bytes | Picture]
    row: dict[str, str] = field(default_factory=dict)  # In a manifest. A dropped image has none.
    patient: str | None = None
    pixels: str | None = None  # Their digest, where `digest` is not that.
    # Where labels are diagnoses: what the image stands for, or else the case that it is a part of.
    whole: Literal["slide", "patient"] | None = None
    bag: str | None = None
    is_cut: bool = False  # From one of the run's slides, which a manifest lists in its place.

    @property
    def label(self) -> str | None:
        return self.row.get("label")

    @property
    def facts(self) -> dict[str, str]:
        known = {"patient": self.patient, **self.row}
        return {k: v for k, v in known.items() if v and k not in ("path", "label", "annotations")}

    def picture(self) -> Picture:
        with about(self.name):
            if isinstance(found := self.read(), Picture):
                return found
            picture = decode_picture(found)
        if picture.digest() != (self.pixels or self.digest):
            raise InputError(f"{self.name} has changed since the run")
        return picture


@dataclass(frozen=True)
class RunSlide:
    digest: str  # Its fingerprint.
    name: str
    group: str | None
    row: dict[str, str]  # In a manifest.
    tiles: Mapping[Box, str]  # Those that outlines or verdicts labelled, with their first labels.
    verdicts: Mapping[Box, str]  # The rectangles that the run's manifest had.

    def labels_under(self, box: Box) -> set[str]:
        if box in self.tiles:
            return {self.tiles[box]}
        place = Place(self.digest, box)
        return {label for tile, label in self.tiles.items() if place.holds_middle_of(tile)}


type Answered = Sequence[tuple[Case, Answer]]


@dataclass(frozen=True)
class ReviewedRun:
    title: str = ""
    cases: Sequence[Case] = ()
    model_id: str | None = None
    # From a dropped file's name and the patient that a reviewer typed, to the run's id for them.
    patient_of: Callable[[str, str], str | None] = lambda _, typed: typed or None
    rerun: str = "histoline run reviewed.csv --out DIR"  # How to train on the exported manifest.
    tested: Answered = ()
    # The training and validation images, out of fold, with the likeliest wrong label first.
    suspects: Answered = ()
    slides: Sequence[RunSlide] = ()  # Where its images were cut from slides.
    # Where it learned from diagnoses: a case for each slide or patient. They are what is tested.
    bags: Sequence[Case] = ()
    validated: Answered = ()
    settings: SourceSettings = field(default_factory=SourceSettings)  # To read its manifest with.
    held: Mapping[str, str] = field(default_factory=dict)  # What only the test split has.
    other_ids: Mapping[str, str] = field(default_factory=dict)  # Such as cases', to patients.

    @property
    def has_diagnoses(self) -> bool:
        return bool(self.bags)

    @functools.cached_property
    def is_of_slides(self) -> bool:
        """A separate test set may be of the other kind."""
        return any(slide.row["split"] != EXTERNAL for slide in self.slides)

    @functools.cached_property
    def sides(self) -> dict[str, set[str]]:
        """Each patient's splits."""
        sides = defaultdict(set)
        for case in self.bags or self.cases:
            if patient := case.row.get("patient", case.patient):
                sides[patient].add(case.row["split"])
        return dict(sides)

    def as_known(self, typed: str) -> str | None:
        """p 7 is the run's P-007, and must follow its split. None where it could be two."""
        if typed in self.sides or not (alike := self._spellings.get(_parts(typed))):
            return typed
        return min(alike) if len({each.casefold() for each in alike}) == 1 else None

    def slide_of(self, digest: str) -> RunSlide | None:
        return self._slides.get(digest)

    @functools.cached_property
    def patients(self) -> list[str]:
        """Empty where the run's own images name none."""
        own = (case.row for case in self.bags or self.cases if case.row["split"] != EXTERNAL)
        return sorted({row["patient"] for row in own if "patient" in row})

    @functools.cached_property
    def classes(self) -> list[str]:
        return sorted({case.row["label"] for case in self.bags or self.cases})

    @functools.cached_property
    def by_digest(self) -> dict[str, Case]:
        return {case.digest: case for case in [*self.cases, *self.bags]}

    def identity_of(self, digest: str) -> str:
        return self.by_digest[digest].identity if digest in self.by_digest else digest

    def digests_of(self, identity: str) -> list[str]:
        return self._copies.get(identity, [identity])

    @functools.cached_property
    def _copies(self) -> dict[str, list[str]]:
        copies = defaultdict(list)
        for digest, case in self.by_digest.items():
            copies[case.identity].append(digest)
        return copies

    @functools.cached_property
    def _slides(self) -> dict[str, RunSlide]:
        return {slide.digest: slide for slide in self.slides}

    @functools.cached_property
    def _spellings(self) -> dict[tuple[str, ...], set[str]]:
        spellings = defaultdict(set)
        for written, patient in {**self.other_ids, **{p: p for p in self.sides}}.items():
            spellings[_parts(written)].add(patient)
        return spellings


def listing(case: Case, kind: str, answer: Answer | None) -> dict[str, Any]:
    own = {name: getattr(case, name) for name in ("digest", "name", "label", "facts", "whole")}
    return own | {"kind": kind, "answer": answer and vars(answer)}


def _parts(patient: str) -> tuple[str, ...]:
    return tuple(part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", patient.casefold()))
