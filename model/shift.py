"""Whether a cohort lies further from the training data than new patients of its own site would.

The model gives each image's offsets from the training images, with the classes' differences taken
out. At the same site they cancel, the better the more patients there are. What a new site adds to
every image does not. So a cohort is a few sums for each patient, and needs no TensorFlow.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from histoline.common.wording import counted

type Vectors = NDArray[np.floating]

OFFSETS = "offsets"  # The model's output.
# Its first columns, in the words for less and for more. The embedding's follow.
COLOURS = (
    ("paler", "darker"),
    ("redder", "bluer"),
    ("greyer", "more vivid"),
    ("lower in contrast", "higher in contrast"),
)
PARTS = {"colour": slice(len(COLOURS)), "embedding": slice(len(COLOURS), None)}
FEWEST_IMAGES, FEWEST_PATIENTS = 20, 3
# A larger cohort would show differences too small to matter, as between one training site and all.
MOST_PATIENTS = 10


class Spread(BaseModel, frozen=True):
    """How far the offsets of patients that were left out of training lie, as squared lengths."""

    between: float  # A patient's own.
    within: float  # An image's, from its patient's.
    centre: float  # The error in the training data's mean.
    # By the number of patients: the most that a cohort's may be, over what is expected of it.
    factors: dict[int, float]

    def pooled(self, means: Vectors, counts: Vectors) -> tuple[float, float]:
        """From each patient's mean and images: the cohort's squared length, and that expected."""
        variances = self.between + self.within / counts
        # A site moves every patient, so one who lies far from the others counts for less.
        weights = 1 / np.maximum(variances, np.square(means - np.median(means, axis=0)).sum(axis=1))
        mean = weights @ means / weights.sum()
        expected = max(1 / np.sum(1 / variances), self.between / MOST_PATIENTS) + self.centre
        return float(mean @ mean), float(expected)

    def distance(self, means: Vectors, counts: Vectors) -> float:
        """The limit is 1."""
        found, expected = self.pooled(means, counts)
        factor = np.interp(len(counts), list(self.factors), list(self.factors.values()))
        return float(np.sqrt(found / (expected * factor)))


class Reference(BaseModel, frozen=True):
    """What a cohort is compared with. It holds nothing of any one patient."""

    patients: int | None  # None where they were not known, and each image stood for one.
    spreads: dict[str, Spread]  # For each of PARTS.
    # From the colour offsets to each of COLOURS, in its standard deviation among patients.
    colour_axes: list[list[float]]

    def distances(self, means: Vectors, counts: Vectors) -> dict[str, float]:
        """From each patient's mean offsets and number of images."""
        return {
            name: spread.distance(means[:, PARTS[name]], counts)
            for name, spread in self.spreads.items()
        }

    def colour_words(self, mean: Vectors) -> str:
        """The main ways in which a mean of offsets differs, such as `paler and bluer`."""
        colour = self.colour_axes @ mean[PARTS["colour"]]
        least = max(map(abs, colour)) / 2
        ways = [pair[int(x > 0)] for pair, x in zip(COLOURS, colour, strict=True) if abs(x) > least]
        return " and ".join(ways)


class Shift(BaseModel, frozen=True):
    verdict: Literal["differs", "alike", "cannot_tell"]
    words: str
    images: int
    patients: int | None  # None where some image's is not known.
    distances: dict[str, float] = {}  # For each of PARTS. The limit is 1.

    @property
    def style(self) -> str | None:
        """In a terminal."""
        return "yellow" if self.verdict == "differs" else None


@dataclass
class _Sum:
    total: Vectors
    count: int = 0


class ShiftTally:
    """Takes a cohort's offsets one image at a time. They count only from the same version."""

    def __init__(self, reference: Reference | None, version: int | None = None) -> None:
        self._reference, self._version, self._images = reference, version, 0
        self._sums: dict[Hashable, _Sum] = {}
        self._is_one_model = True

    def add(self, patient: Hashable, offsets: Vectors | None, version: int | None = None) -> None:
        """`patient` is None where that is not known."""
        self._images += 1
        if offsets is None or self._version not in (None, version):
            self._is_one_model = False
        else:
            own = self._sums.setdefault(patient, _Sum(np.zeros(len(offsets))))
            own.total, own.count = own.total + offsets, own.count + 1

    def shift(self) -> Shift:
        patients = None if None in self._sums or not self._sums else len(self._sums)
        if reason := self._obstacle():
            words = f"Cannot tell whether these images are from a new site: {reason}."
            return Shift(verdict="cannot_tell", words=words, images=self._images, patients=patients)
        assert self._reference
        means, counts = self._by_patient()
        distances = self._reference.distances(means, counts)
        if max(distances.values()) > 1:
            colour = self._reference.colour_words(means.mean(axis=0))
            verdict, words = "differs", " ".join(_differing(distances, colour, patients))
        elif doubt := _doubt(distances, patients, self._reference):
            verdict, words = "cannot_tell", doubt
        else:
            verdict, words = "alike", " ".join(_alike(distances, patients))
        return Shift(
            verdict=verdict,
            words=words,
            images=self._images,
            patients=patients,
            distances=distances,
        )

    def _obstacle(self) -> str | None:
        if self._reference is None:
            return (
                "the model has nothing to compare them with. It is from an earlier release, or "
                "was trained on too few patients"
            )
        if not self._is_one_model:
            return "more than one version of the model answered"
        if self._images < FEWEST_IMAGES:
            return f"that takes {FEWEST_IMAGES} images, not {self._images}"
        return None

    def _by_patient(self) -> tuple[Vectors, Vectors]:
        """Images of unknown patients count as the fewest patients that can show a site."""
        parts = {patient: FEWEST_PATIENTS if patient is None else 1 for patient in self._sums}
        means = np.array([each.total / each.count for each in self._sums.values()])
        counts = np.array([each.count / parts[patient] for patient, each in self._sums.items()])
        return means.repeat([*parts.values()], axis=0), counts.repeat([*parts.values()])


def _differing(distances: Mapping[str, float], colour: str, patients: int | None) -> Iterator[str]:
    parts = " and ".join(name for name, distance in distances.items() if distance > 1)
    yield f"These images differ from the training data in {parts} {_figures(distances)}."
    if distances["colour"] > 1:
        yield f"They are {colour}."
    if patients is None:
        yield (
            f"That points to another site, stain or scanner, if they are from {FEWEST_PATIENTS} "
            "patients or more."
        )
    elif patients < FEWEST_PATIENTS:
        yield f"{_with(patients)}, the cause may be the site or the patient."
    else:
        yield "That points to another site, stain or scanner."
    yield "The model's test figures may not hold for them."


def _doubt(
    distances: Mapping[str, float], patients: int | None, reference: Reference
) -> str | None:
    """Why distances within the limit do not show that the site is the same."""
    if patients is not None and patients < FEWEST_PATIENTS:
        return (
            f"{_with(patients)}, a new site cannot be ruled out. These images are as near the "
            f"training data as its own patients are {_figures(distances)}."
        )
    if reference.patients is None:
        return (
            "A new site cannot be ruled out: no training patient is known to have several images, "
            f"so only a very large difference would show {_figures(distances)}."
        )
    return None


def _alike(distances: Mapping[str, float], patients: int | None) -> Iterator[str]:
    yield f"No sign of a new site: these images are like the training data {_figures(distances)}."
    if patients is None:
        yield "Their patients are not known, so only a large difference would show."


def _with(patients: int) -> str:
    return f"With {counted(patients, 'patient or slide', 'patients or slides')}"


def _figures(distances: Mapping[str, float]) -> str:
    shown = ", ".join(f"{name} {distance:.2f}" for name, distance in distances.items())
    return f"(distances: {shown}; the limit is 1)"
