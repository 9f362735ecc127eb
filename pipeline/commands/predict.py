"""`histoline predict`."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.components.data.inventory import find_class
from histoline.imaging.decode import Picture, read_picture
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
) -> None:
    """An unreadable file costs no other its result. All such files are listed at the end."""
    source.check()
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
        for file, prediction in classify(predictor, files, explain, problems):
            results[file] = prediction
            if bach:
                codes[cases[file]] = class_codes(prediction.probabilities)[prediction.label]
            flags = f"  [{', '.join(prediction.flags)}]" if prediction.flags else ""
            line = f"{file}  {prediction.label}  {prediction.confidence:.1%}{flags}"
            display.say(line, "yellow" if flags else None)
    finally:
        if csv and results:
            _write_results(csv, results)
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
    predictor: "Predictor", files: list[Path], explain: Overlays | None, problems: list[str]
) -> Iterator[tuple[Path, "Prediction"]]:
    readable: deque[Path] = deque()

    def pictures() -> Iterator[Picture]:
        for file, result in zip(files, map_in_threads(_read, files), strict=True):
            if isinstance(result, Picture):
                readable.append(file)
                yield result
            else:
                problems.append(result)

    if explain is None:
        return ((readable.popleft(), each) for each in predictor.iter_predict(pictures()))
    # Overlays keep the folders below the images' common one, so that equal names cannot collide.
    common = os.path.commonpath([os.path.dirname(os.path.abspath(file)) for file in files])

    def save(job: tuple[Path, "Explanation"]) -> tuple[Path, "Prediction"]:
        """Returns the prediction alone, so that the pixels can be freed."""
        file, explanation = job
        target = explain.folder / (os.path.relpath(file, common) + OVERLAY_ENDING)
        target.parent.mkdir(parents=True, exist_ok=True)
        explanation.overlay(explain.method, explain.palette).save(target, compress_level=1)
        return file, explanation.prediction

    index = _class_index(predictor, explain.class_name)
    explanations = predictor.iter_explain(pictures(), index, guided=explain.method == "guided")
    return map_in_threads(save, ((readable.popleft(), each) for each in explanations))


def _class_index(predictor: "Predictor", name: str | None) -> int:
    if name is None:
        return -1
    classes = list(predictor.probe().prediction.probabilities)
    return classes.index(find_class(name, classes, "--class"))


def _read(file: Path) -> Picture | str:
    try:
        return read_picture(file)
    except InputError as error:
        return str(error)


def _write_results(csv: Path, results: dict[Path, "Prediction"]) -> None:
    classes = list(dict.fromkeys(name for each in results.values() for name in each.probabilities))
    write_csv(
        csv,
        ["path", "predicted", *(f"p_{name}" for name in classes), "uncertainty", "flags"],
        (
            [
                str(file),
                each.label,
                *map(each.probabilities.get, classes),
                each.uncertainty,
                " ".join(each.flags),
            ]
            for file, each in results.items()
        ),
    )
