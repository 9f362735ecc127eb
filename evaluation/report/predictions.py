"""The tables with a row for each image, of a run, a sweep and a cohort alike."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from histoline.common.spreadsheet import Cell, write_table
from histoline.datasets.inventory import LeftOut, Listing
from histoline.model.decision import OperatingPoint, decide

TEST_FILE, VALIDATION_FILE = "predictions.csv", "validation.csv"
OUT_OF_FOLD_FILE = "out_of_fold.csv"

type Predictions = Iterable[tuple[Listing, Sequence[float]]]


def write_predictions(
    file: Path, classes: list[str], predictions: Predictions, point: OperatingPoint | None = None
) -> None:
    write_table(file, predictions_table(classes, predictions, point))


def predictions_table(
    classes: list[str], predictions: Predictions, point: OperatingPoint | None = None
) -> Iterator[list[Cell]]:
    yield ["path", "group", "label", "predicted", *(f"p_{name}" for name in classes)]
    for image, row in predictions:
        yield [image.path, image.group, image.label, classes[decide(row, point)], *row]


def left_out_table(left_out: Iterable[LeftOut]) -> list[list[str]]:
    return [["path", "reason"], *([each.path, each.reason] for each in left_out)]
