"""The answer for each patient or slide, as a run, `evaluate` and `predict` all give it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from pydantic import BaseModel

from histoline.common.spreadsheet import Cell
from histoline.model.bag import Bag
from histoline.model.export.info import ModelInfo

PATIENTS_FILE = "patients.csv"
PROBABILITY, CALLED = "p_", "images_"  # In front of each class's name.


class PatientAnswer(BaseModel):
    patient: str
    called: list[int]  # How many of its images were called each class.
    # Both are None where the model gives no patient one class, or no image was read.
    predicted: str | None = None
    probabilities: list[float] | None = None
    label: str | None = None

    @classmethod
    def of(cls, patient: str, bag: Bag, model: ModelInfo) -> Self:
        answer = cls(patient=patient, called=bag.calls(model))
        if found := bag.diagnosis(model):
            answer.probabilities, answer.predicted = [*found.probabilities.values()], found.label
        return answer


def fixed_columns(own: str) -> tuple[str, ...]:
    return "patient", "images", own, "predicted", "rule"


def patients_table(
    model: ModelInfo, own: str, answers: Iterable[tuple[PatientAnswer, Cell]]
) -> Iterator[list[Cell]]:
    """`own` heads the one column in which the tables differ, whose cell comes with each answer."""
    by_class = (prefix + name for prefix in (PROBABILITY, CALLED) for name in model.classes)
    yield [*fixed_columns(own), *by_class]
    for each, cell in answers:
        facts = each.patient, sum(each.called), cell, each.predicted, model.aggregator.name
        shares: Sequence[Cell] = each.probabilities or [None for _ in model.classes]
        yield [*facts, *shares, *each.called]


def without_classes(header: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in header if not name.startswith((PROBABILITY, CALLED)))
