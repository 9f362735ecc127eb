"""From the answers for tiles to those for their bags, where labels are diagnoses."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from numpy.typing import NDArray
from pydantic import BaseModel

from histoline.common.errors import InputError
from histoline.datasets.bags import bags_of
from histoline.datasets.inventory import Listing
from histoline.model.answers import Prediction
from histoline.model.bag import Bag
from histoline.model.export.info import ModelInfo


class Answer(BaseModel):
    """What is kept of a tile's answer, or of a bag's."""

    probabilities: list[float]
    flags: list[str] = []  # A bag's are those of its deciding tile.
    vote: list[list[float]] | None = None
    deciding: str | None = None  # In a bag: the path of the tile with the largest share.
    # What the `fast` signature would answer, where it has an early exit.
    fast_probabilities: list[float] | None = None
    deferred: bool = False

    @classmethod
    def all_in(cls, outputs: Mapping[str, NDArray[Any]]) -> Iterator[tuple[str, Self]]:
        """From a model's outputs for several images, and their paths."""
        columns = (values.tolist() for values in outputs.values())
        for row in (dict(zip(outputs, each, strict=True)) for each in zip(*columns, strict=True)):
            yield row.pop("path").decode(), cls(**row | {"flags": row["flags"].decode().split()})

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


def as_answered(
    answers: dict[str, Answer], images: Iterable[Listing], has_bags: bool, model: ModelInfo
) -> dict[str, Answer]:
    """By each bag's name where labels are diagnoses, and otherwise as they are."""
    if not has_bags:
        return answers
    return {
        name: diagnosed(((tile.path, answers[tile.path]) for tile in tiles), model)
        for name, tiles in bags_of(images).items()
    }


def no_diagnoses(model: ModelInfo) -> InputError:
    return InputError(f"The labels are diagnoses. {model.aggregator.describe(model.classes)}")


def diagnosed(tiles: Iterable[tuple[str, Answer]], model: ModelInfo) -> Answer:
    """`tiles` are one bag's answers, each with its path."""
    paths, answers = zip(*sorted(tiles, key=lambda tile: tile[0]), strict=True)
    if (found := bag_of(answers).diagnosis(model)) is None:
        raise no_diagnoses(model)
    called = model.classes.index(found.label)
    # A rule gives many tiles one share. The surest of them stands for the bag.
    top = max(range(len(paths)), key=lambda n: (found.shares[n], answers[n].probabilities[called]))
    return Answer(
        probabilities=[*found.probabilities.values()], flags=answers[top].flags, deciding=paths[top]
    )
