"""The images under review: those of a run, and those dropped on the page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from histoline.imaging.decode import Picture, decode_picture
from histoline.imaging.errors import InputError
from histoline.serving.spreadsheet import EXTERNAL


@dataclass(frozen=True)
class Case:
    digest: str  # Of the pixels, so that a verdict follows an image that is renamed.
    identity: str  # Shared by an image's copies and near copies.
    name: str
    read: Callable[[], bytes]
    row: dict[str, str] = field(default_factory=dict)  # In a manifest. A dropped image has none.
    predicted: str | None = None  # Set for the images that the page lists.
    confidence: float | None = None
    is_flagged: bool = False

    @property
    def label(self) -> str | None:
        return self.row.get("label")

    def picture(self) -> Picture:
        try:
            picture = decode_picture(self.read())
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error
        if picture.digest() != self.digest:
            raise InputError(f"{self.name} has changed since the run")
        return picture


@dataclass(frozen=True)
class ReviewedRun:
    title: str = ""
    cases: Sequence[Case] = ()
    model_id: str | None = None
    # From a dropped file's name and the patient that a reviewer typed, to the run's id for them.
    patient_of: Callable[[str, str], str | None] = lambda _, typed: typed or None
    rerun: str = "histoline run reviewed.csv --out DIR"  # How to train on the exported manifest.

    @property
    def patients(self) -> list[str]:
        """Empty where the run's own images name none."""
        own = (case.row for case in self.cases if case.row["split"] != EXTERNAL)
        return sorted({row["patient"] for row in own if "patient" in row})
