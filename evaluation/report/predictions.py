"""The tables with a row for each image, of a run, a sweep and a cohort alike."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from histoline.common.spreadsheet import Cell, write_table
from histoline.datasets.inventory import LeftOut, Listing
from histoline.model.decision import OperatingPoint, decide

TEST_FILE, VALIDATION_FILE = "predictions.csv", "validation.csv"
OUT_OF_FOLD_FILE, SPLITS_FILE, LEFT_OUT_FILE = "out_of_fold.csv", "splits.csv", "left_out.csv"
DECIDING = "deciding"

type Predictions = Iterable[tuple[Listing, Sequence[float]]]


def write_predictions(file: Path, classes: list[str], predictions: Predictions) -> None:
    write_table(file, predictions_table(classes, predictions))


def predictions_table(
    classes: list[str],
    predictions: Predictions,
    point: OperatingPoint | None = None,
    deciding: Mapping[str, str] | None = None,
) -> Iterator[list[Cell]]:
    """Where the rows are bags, `deciding` names each one's most telling tile."""
    shares = (f"p_{name}" for name in classes)
    yield ["path", "group", "label", "predicted", *shares, *[DECIDING] * bool(deciding)]
    for image, row in predictions:
        tile = [deciding[image.path]] if deciding else []
        yield [image.path, image.group, image.label, classes[decide(row, point)], *row, *tile]


def left_out_table(left_out: Iterable[LeftOut]) -> list[list[str]]:
    return [["path", "reason"], *([each.path, each.reason] for each in left_out)]
