"""`histoline predict`."""

import contextlib
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.cli.files.bach import SUBMISSION, case_numbers, class_codes, submission
from histoline.cli.files.overlays import OVERLAY_ENDING, Overlays
from histoline.cli.model_source import ModelSource
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.common.parallel import map_in_threads
from histoline.common.spreadsheet import Cell, csv_bytes
from histoline.datasets.inventory import find_class
from histoline.imaging.files import FORMATS, find_images
from histoline.model.explanations.methods import METHODS
from histoline.pipeline.outputs import Kind, Output, check_distinct, claim, header_of

if TYPE_CHECKING:
    from histoline.serving.client import Explanation, Prediction, Predictor

FIRST_COLUMNS = "path", "predicted"
LAST_COLUMNS = "uncertainty", "flags", "version"


def _is_results(file: Path) -> bool:
    """Not so once the user has added a column."""
    header = header_of(file)
    fixed = [name for name in header if not name.startswith("p_")]
    usual = [*FIRST_COLUMNS, *LAST_COLUMNS]
    return fixed != header and fixed in (usual, [*usual, "deferred"])


RESULTS = Kind("an earlier table of predictions", _is_results)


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
    table = claim("--csv", csv, RESULTS, display) if csv else None
    entry = claim("--bach", bach, SUBMISSION, display) if bach else None
    check_distinct([each for each in (table, entry) if each])
    overlays = explain.claim(files) if explain else {}
    display.log_to()
    predictor = source.open()
    results: dict[Path, Prediction] = {}
    problems: list[str] = []
    codes: dict[int, int] = {}
    try:
        answers = classify(predictor, files, explain, overlays, problems, fast)
        for file, prediction, caption in answers:
            results[file] = prediction
            if bach:
                codes[cases[file]] = class_codes(prediction.probabilities)[prediction.label]
            flags = f"  [{', '.join(prediction.flags)}]" if prediction.flags else ""
            line = f"{file}  {prediction.label}  {prediction.confidence:.1%}{flags}"
            display.say(line, "yellow" if flags else None)
            if caption:  # Apart from the results, which a program may be reading.
                display.errors.print(f"  {caption}")
    except BaseException:
        if table and results:
            _keep_partial(table, _table(results, fast), display)
        raise
    if table and results:
        table.write(_table(results, fast))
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
    if entry:  # Only when whole: a submission with a case missing would be marked as it is.
        entry.write(submission(codes))


def expand(paths: Sequence[Path]) -> list[Path]:
    files: list[Path] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        found = find_images(path) if path.is_dir() else [path]
        # An earlier --explain may have left its overlays among the images.
        found = [file for file in found if file == path or not file.name.endswith(OVERLAY_ENDING)]
        if not found:
            raise InputError(f"{path} holds no {FORMATS} images")
        files += found
    return list(dict.fromkeys(files))


def classify(
    predictor: "Predictor",
    files: list[Path],
    explain: Overlays | None,
    overlays: dict[Path, Output],
    problems: list[str],
    fast: bool,
) -> Iterator[tuple[Path, "Prediction", str]]:
    """Each file, with its prediction and its overlay's caption."""
    pending = deque(files)

    def note(error: InputError) -> None:
        pending.popleft()
        problems.append(str(error))

    if explain is None:
        predictions = predictor.iter_predict(files, fast=fast, on_error=note)
        return ((pending.popleft(), each, "") for each in predictions)

    def save(job: tuple[Path, "Explanation"]) -> tuple[Path, "Prediction", str]:
        """Returns no pixels, so that they can be freed."""
        file, explanation = job
        return file, explanation.prediction, explain.save(file, explanation, overlays[file])

    asked: int | str = -1
    if explain.class_name:
        asked = find_class(explain.class_name, predictor.info().classes, "--class")
    is_guided = METHODS[explain.method].is_guided
    explanations = predictor.iter_explain(files, asked, guided=is_guided, on_error=note)
    return map_in_threads(save, ((pending.popleft(), each) for each in explanations))


def _keep_partial(table: Output, content: bytes, display: Display) -> None:
    """The rows so far go beside the table, which is only ever whole."""
    with contextlib.suppress(InputError):  # What stopped the command matters more.
        if not table.is_stream:
            table = replace(table, path=table.path.with_name(f"partial-{table.path.name}"))
        table.write(content)
        display.warn(f"The rows so far are in {table.path}")


def _table(results: dict[Path, "Prediction"], fast: bool) -> bytes:
    classes = list(dict.fromkeys(name for each in results.values() for name in each.probabilities))
    header = [*FIRST_COLUMNS, *(f"p_{name}" for name in classes), *LAST_COLUMNS]
    rows: list[list[Cell]] = [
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
    ]
    return csv_bytes([header + ["deferred"] * fast, *rows])
