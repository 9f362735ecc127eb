"""What reviewers say, and what stands once all their changes are taken in order."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from pydantic import BaseModel, StringConstraints, model_validator

LONGEST_COMMENT = 4000
# Each question, with the fields that answer it.
QUESTIONS = {
    "class": ("class_agrees", "label"),
    "map": ("map_agrees",),
    "patient": ("patient",),
    "comment": ("comment",),
    "settlement": ("settlement",),
}
# What the first format's page called a reviewer who gave no name.
UNNAMED = re.compile(r"Reviewer [a-z0-9]{4}")

type Line = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^[^\x00-\x1f]*$")
]
type Name = Annotated[Line, StringConstraints(min_length=1)]
type Row = Mapping[str, Any]


class Opinion(BaseModel):
    """One change: the answers that it sets, and what the page showed."""

    reviewer: Name
    version: Line = ""
    predicted: str = ""  # Empty where the page had no answer from a model.
    map_class: str = ""
    method: Line = ""
    class_agrees: bool | None = None
    map_agrees: bool | None = None
    label: str | None = None  # The right class, in the reviewer's view.
    patient: Line = ""
    comment: Annotated[str, StringConstraints(max_length=LONGEST_COMMENT)] = ""
    settlement: str | None = None  # The label that ends a dispute.
    withdraws: bool = False  # Takes the reviewer's label back, whichever model it was given under.

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        implied = self.label == self.predicted if self.predicted else None
        if self.label is not None and self.class_agrees != implied:
            raise ValueError("the label contradicts the verdict on the class")
        return self

    @property
    def questions(self) -> list[str]:
        return [name for name, fields in QUESTIONS.items() if self.model_fields_set & set(fields)]


@dataclass
class Verdict:
    """A reviewer's last word on an image, under one model version."""

    digest: str
    version: str
    reviewer: str
    name: str = ""
    time: str = ""
    former_label: str | None = None
    predicted: str = ""
    class_agrees: bool | None = None
    label: str | None = None
    maps: dict[tuple[str, str], bool] = field(default_factory=dict)  # By class and method.
    patient: str = ""
    comment: str = ""
    settlement: str | None = None
    turns: dict[str, int] = field(default_factory=dict)  # Where each answer is in the history.

    @property
    def is_empty(self) -> bool:
        said = self.label, self.maps, self.comment, self.settlement
        return self.class_agrees is None and not any(said)

    def turn(self, question: str) -> int:
        return self.turns.get(question, -1)


def person(name: str) -> str:
    """Equal for two names that differ only in case or spaces."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def replay(rows: Iterable[Row], claims: Mapping[str, str]) -> list[Verdict]:
    """The verdicts that stand, the last changed last. `claims` names unnamed reviewers."""
    spellings: dict[str, str] = {}
    images: dict[str, dict[tuple[str, str], Verdict]] = defaultdict(dict)
    previous: dict[tuple[str, ...], Row] = {}
    for row in rows:
        name = claims.get(row["reviewer"], row["reviewer"])
        key = row["version"], spellings.setdefault(person(name), " ".join(name.split()))
        of_image = images[row["digest"]]
        verdict = of_image.setdefault(key, Verdict(row["digest"], *key))
        verdict.name, verdict.time = row["name"], row["time"]
        verdict.former_label = row["former_label"]
        series = row["digest"], row["version"], row["reviewer"]
        questions = _questions(row, previous.get(series))
        # A slide and its deciding tile may be called differently. An answer keeps what it was to.
        if "class" in questions or verdict.class_agrees is None:
            verdict.predicted = row["predicted"] or verdict.predicted
        for question in questions:
            _answer(verdict, question, row, of_image.values())
            verdict.turns[question] = row["id"]
        previous[series] = row
    verdicts = (each for of_image in images.values() for each in of_image.values())
    return sorted(verdicts, key=lambda each: max(each.turns.values(), default=-1))


def _questions(row: Row, previous: Row | None) -> list[str]:
    """A row of the first format repeats every answer, so its own are those that changed."""
    if row["questions"] is not None:
        return row["questions"].split()

    def answer(of: Row | None, question: str) -> list[object]:
        if of is None or all(of[each] in (None, "") for each in QUESTIONS[question]):
            return []
        about = ("map_class", "method") if question == "map" else ()
        return [of[each] for each in (*QUESTIONS[question], *about)]

    return [each for each in QUESTIONS if answer(row, each) != answer(previous, each)]


def _answer(verdict: Verdict, question: str, row: Row, of_image: Iterable[Verdict]) -> None:
    match question:
        case "class":
            verdict.label = row["label"]
            verdict.class_agrees = None if (agrees := row["class_agrees"]) is None else bool(agrees)
        case "map" if row["map_agrees"] is None:
            verdict.maps.pop((row["map_class"], row["method"]), None)
        case "map":
            verdict.maps[row["map_class"], row["method"]] = bool(row["map_agrees"])
        case "comment":
            verdict.comment = row["comment"]
        case "patient":  # It is the image's, whatever the model.
            for each in of_image:
                each.patient = "" if each.reviewer == verdict.reviewer else each.patient
            verdict.patient = row["patient"]
        case "settlement":
            for each in of_image:
                each.settlement = None
            verdict.settlement = row["settlement"]
