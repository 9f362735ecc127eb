"""`histoline predict`."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.components.data.inventory import find_class
from histoline.imaging.errors import InputError
from histoline.imaging.files import find_images
from histoline.imaging.parallel import map_in_threads
from histoline.pipeline.bach import case_numbers, class_codes, write_submission
from histoline.pipeline.display import Display
from histoline.pipeline.model_source import ModelSource
from histoline.pipeline.outputs import prepare_folder, prepare_table
from histoline.serving.spreadsheet import write_csv

if TYPE_CHECKING:
    from histoline.imaging.overlay import Palette
    from histoline.serving.answers import Method
    from histoline.serving.client import Explanation, Prediction, Predictor

OVERLAY_ENDING = ".gradcam.png"


@dataclass(frozen=True)
class Overlays:
    folder: Path
    method: "Method"
    palette: "Palette"
    class_name: str | None


def predict_files(
    paths: Sequence[Path],
    source: ModelSource,
    csv: Path | None,
    explain: Overlays | None,
    bach: Path | None,
    display: Display,
    *,
    fast: bool = False,
) -> None:
    """An unreadable file costs no other its result. All such files are listed at the end."""
    source.check(display)
    if fast and explain:
        raise InputError("--explain needs every member, so it does not go with --fast")
    files = expand(paths)
    cases = case_numbers(files) if bach else {}
    for option, table in ("--csv", csv), ("--bach", bach):
        if table:
            prepare_table(option, table)
    if explain:
        prepare_folder(explain.folder)
    display.log_to()
    predictor = source.open()
    results: dict[Path, Prediction] = {}
    problems: list[str] = []
    codes: dict[int, int] = {}
    try:
        for file, prediction in classify(predictor, files, explain, problems, fast):
            results[file] = prediction
            if bach:
                codes[cases[file]] = class_codes(prediction.probabilities)[prediction.label]
            flags = f"  [{', '.join(prediction.flags)}]" if prediction.flags else ""
            line = f"{file}  {prediction.label}  {prediction.confidence:.1%}{flags}"
            display.say(line, "yellow" if flags else None)
    finally:
        if csv and results:
            _write_results(csv, results, fast)
    if len(versions := {each.version for each in results.values()}) > 1:
        display.errors.print(
            f"Versions {', '.join(sorted(map(str, versions)))} answered. --csv says which."
        )
    if fast and results:
        deferred = sum(bool(each.deferred) for each in results.values())
        display.errors.print(f"{deferred:,} of {len(results):,} images went to the whole ensemble.")
    if explain and results:
        display.errors.print(f"Overlays are in {explain.folder}")
    if problems:
        raise InputError.listing(f"{len(problems)} of {len(files)} files were not read:", problems)
    if bach:  # Only when whole: a submission with a case missing would be marked as it is.
        write_submission(bach, codes)


def expand(paths: Sequence[Path]) -> list[Path]:
    files: list[Path] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        found = find_images(path) if path.is_dir() else [path]
        # An earlier --explain may have left its overlays among the images.
        found = [file for file in found if file == path or not file.name.endswith(OVERLAY_ENDING)]
        if not found:
            raise InputError(f"{path} holds no PNG, JPEG, TIFF, BMP or WebP images")
        files += found
    return list(dict.fromkeys(files))


def classify(
    predictor: "Predictor",
    files: list[Path],
    explain: Overlays | None,
    problems: list[str],
    fast: bool,
) -> Iterator[tuple[Path, "Prediction"]]:
    pending = deque(files)

    def note(error: InputError) -> None:
        pending.popleft()
        problems.append(str(error))

    if explain is None:
        predictions = predictor.iter_predict(files, fast=fast, on_error=note)
        return ((pending.popleft(), each) for each in predictions)
    # Overlays keep the folders below the images' common one, so that equal names cannot collide.
    common = os.path.commonpath([os.path.dirname(os.path.abspath(file)) for file in files])

    def save(job: tuple[Path, "Explanation"]) -> tuple[Path, "Prediction"]:
        """Returns the prediction alone, so that the pixels can be freed."""
        file, explanation = job
        target = explain.folder / (os.path.relpath(file, common) + OVERLAY_ENDING)
        target.parent.mkdir(parents=True, exist_ok=True)
        explanation.overlay(explain.method, explain.palette).save(target, compress_level=1)
        return file, explanation.prediction

    asked: int | str = -1
    if explain.class_name:
        asked = find_class(
            explain.class_name, predictor.probe().prediction.probabilities, "--class"
        )
    is_guided = explain.method == "guided"
    explanations = predictor.iter_explain(files, asked, guided=is_guided, on_error=note)
    return map_in_threads(save, ((pending.popleft(), each) for each in explanations))


def _write_results(csv: Path, results: dict[Path, "Prediction"], fast: bool) -> None:
    classes = list(dict.fromkeys(name for each in results.values() for name in each.probabilities))
    write_csv(
        csv,
        [
            "path",
            "predicted",
            *(f"p_{name}" for name in classes),
            "uncertainty",
            "flags",
            "version",
            *(["deferred"] if fast else []),
        ],
        (
            [
                str(file),
                each.label,
                *map(each.probabilities.get, classes),
                each.uncertainty,
                " ".join(each.flags),
                each.version,
                *([int(bool(each.deferred))] if fast else []),
            ]
            for file, each in results.items()
        ),
    )
