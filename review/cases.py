"""The images under review: those of a run, and those dropped on the page."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from histoline.common.errors import InputError
from histoline.datasets.cells import EXTERNAL
from histoline.imaging.decode import Picture, decode_picture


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
    digest: str  # Of the pixels, so that a verdict follows an image that is renamed.
    identity: str  # Shared by an image's copies and near copies.
    name: str
    read: Callable[[], bytes]
    row: dict[str, str] = field(default_factory=dict)  # In a manifest. A dropped image has none.
    patient: str | None = None

    @property
    def label(self) -> str | None:
        return self.row.get("label")

    @property
    def facts(self) -> dict[str, str]:
        known = {"patient": self.patient, **self.row, "path": None, "label": None}
        return {name: value for name, value in known.items() if value}

    def picture(self) -> Picture:
        try:
            picture = decode_picture(self.read())
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error
        if picture.digest() != self.digest:
            raise InputError(f"{self.name} has changed since the run")
        return picture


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

    @functools.cached_property
    def patients(self) -> list[str]:
        """Empty where the run's own images name none."""
        own = (case.row for case in self.cases if case.row["split"] != EXTERNAL)
        return sorted({row["patient"] for row in own if "patient" in row})

    @functools.cached_property
    def classes(self) -> list[str]:
        return sorted({case.row["label"] for case in self.cases})

    @functools.cached_property
    def by_digest(self) -> dict[str, Case]:
        return {case.digest: case for case in self.cases}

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
