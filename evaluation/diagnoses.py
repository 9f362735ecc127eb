"""From the answers for tiles to those for their bags, where labels are diagnoses."""

from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel

from histoline.common.errors import InputError
from histoline.model.answers import Prediction
from histoline.model.bag import Bag
from histoline.model.export.info import ModelInfo


class Answer(BaseModel):
    """What is kept of a tile's answer, or of a bag's."""

    probabilities: list[float]
    flags: list[str] = []  # A bag's are those of its deciding tile.
    vote: list[list[float]] | None = None
    deciding: str | None = None  # In a bag: the path of the tile with the largest share.

    @classmethod
    def of(cls, prediction: Prediction, classes: list[str]) -> Self:
        return cls(
            probabilities=[prediction.probabilities[name] for name in classes],
            flags=list(prediction.flags),
            vote=None if prediction.vote is None else prediction.vote.tolist(),
        )


def bag_of(answers: Iterable[Answer]) -> Bag:
    bag = Bag()
    for answer in answers:
        bag.add_outputs(answer.probabilities, answer.vote)
    return bag


def diagnosed(tiles: Iterable[tuple[str, Answer]], model: ModelInfo) -> Answer:
    """`tiles` are one bag's answers, each with its path."""
    paths, answers = zip(*sorted(tiles, key=lambda tile: tile[0]), strict=True)
    if (found := bag_of(answers).diagnosis(model)) is None:
        raise InputError(f"The labels are diagnoses. {model.aggregator.describe(model.classes)}")
    called = model.classes.index(found.label)
    # A rule gives many tiles one share. The surest of them stands for the bag.
    top = max(range(len(paths)), key=lambda n: (found.shares[n], answers[n].probabilities[called]))
    return Answer(
        probabilities=[*found.probabilities.values()], flags=answers[top].flags, deciding=paths[top]
    )
