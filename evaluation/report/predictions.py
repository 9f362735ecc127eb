"""The tables with a row for each test or validation image, of a run and of a sweep alike."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from histoline.common.spreadsheet import write_csv
from histoline.datasets.inventory import Listing

TEST_FILE, VALIDATION_FILE = "predictions.csv", "validation.csv"
OUT_OF_FOLD_FILE = "out_of_fold.csv"

type Predictions = Iterable[tuple[Listing, Sequence[float]]]


def write_predictions(file: Path, classes: list[str], predictions: Predictions) -> None:
    write_csv(
        file,
        ["path", "group", "label", "predicted", *(f"p_{name}" for name in classes)],
        (
            [image.path, image.group, image.label, classes[list(row).index(max(row))], *row]
            for image, row in predictions
        ),
    )
