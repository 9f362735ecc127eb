"""`histoline predict`."""

import contextlib
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.cli.files.bach import SUBMISSION, case_numbers, class_codes, submission
from histoline.cli.files.embeddings import EMBEDDINGS, Embeddings, embeddings_for
from histoline.cli.files.fetching import fetched
from histoline.cli.files.overlays import OVERLAY_ENDING, Overlays
from histoline.cli.files.patients import PATIENTS, Patients
from histoline.cli.files.results import ResultsTable
from histoline.cli.model_source import ModelSource
from histoline.common.bucket_paths import as_path, look_up
from histoline.common.display import Display, printable
from histoline.common.errors import InputError, noting
from histoline.common.locations import absolute
from histoline.common.parallel import map_in_threads
from histoline.datasets.inventory import find_class, id_key
from histoline.datasets.sheets import is_manifest
from histoline.datasets.tables import Chosen
from histoline.datasets.unlabelled import Entry, file_entries, list_entries, patients_of
from histoline.imaging.files import FORMATS, find_images, is_image_path
from histoline.model.explanations.methods import METHODS
from histoline.model.shift import ShiftTally
from histoline.pipeline.outputs import Output, check_distinct, claim

if TYPE_CHECKING:
    from histoline.serving.client import Explanation, Prediction, Predictor

SETTINGS = "data.columns.path", "data.columns.patient", "data.group_pattern"


def predict_files(
    paths: Sequence[Path],
    source: ModelSource,
    csv: Path | None,
    explain: Overlays | None,
    bach: Path | None,
    display: Display,
    *,
    fast: bool = False,
    overrides: Sequence[str] = (),
    patients: Path | None = None,
    embeddings: Path | None = None,
) -> None:
    """An unreadable file costs no other its result. All such files are listed at the end."""
    source.check(display)
    if fast and (explain or embeddings):
        option = "--explain" if explain else "--embeddings"
        raise InputError(f"{option} needs every member, so it does not go with --fast")
    problems: list[str] = []
    columns, pattern = _reading(paths, overrides)
    rows = ResultsTable.of(expand(paths, columns, pattern, problems))
    whose = _patients_by_file(rows.entries, pattern)
    files, manifests = list(whose), [os.path.realpath(path) for path in paths if _is_table(path)]
    people = Patients.of(whose, has_manifest=bool(manifests)) if patients else None
    cases = case_numbers(files) if bach else {}
    for option, path in ("--csv", csv), ("--patients", patients):
        if path and os.path.realpath(path) in manifests:
            raise InputError(f"{path} is the manifest. Give {option} another name.")
    table = claim("--csv", csv, rows.kind, display) if csv else None
    entry = claim("--bach", bach, SUBMISSION, display) if bach else None
    summary = claim("--patients", patients, PATIENTS, display) if patients else None
    store = claim("--embeddings", embeddings, EMBEDDINGS, display) if embeddings else None
    check_distinct([each for each in (table, entry, summary, store) if each])
    overlays = explain.claim(files) if explain else {}
    display.log_to()
    predictor = source.open()
    info, version = predictor.identify()
    tally = ShiftTally(info.reference, version)
    if people:
        people.check(info)
        whose |= people.of_files
    results: dict[Path, Prediction] = {}
    codes: dict[int, int] = {}
    try:
        with embeddings_for(store, rows.entries, info.model_id, version) as vectors:
            answers = classify(predictor, files, explain, overlays, problems, fast, vectors)
            for file, prediction, caption in answers:
                patient = whose[file]
                results[file] = prediction.tallied(tally, patient and id_key(patient))
                if bach:
                    codes[cases[file]] = class_codes(prediction.probabilities)[prediction.label]
                _show_answer(file, prediction, caption, display)
    except BaseException:
        if table and results:
            _keep_partial(table, rows.content(results, fast=fast), display)
        raise
    if table and results:
        table.write(rows.content(results, fast=fast))
    _show_ending(list(results.values()), tally, explain, display)
    if summary and people and results:
        if {each.version for each in results.values()} != {version}:
            raise InputError(
                f"The server changed version, so {patients} is not written. Run it again."
            )
        summary.write(people.content(results, info))
        taken = "Each folder was taken for one patient or slide. " * people.are_folders
        display.errors.print(printable(taken + info.aggregator.describe(info.classes)))
    if problems:
        heading = f"{len(problems)} of {len(problems) + len(results)} files were not read:"
        raise InputError.listing(heading, problems)
    if entry:  # Only when whole: a submission with a case missing would be marked as it is.
        entry.write(submission(codes))


def _show_answer(file: Path, prediction: "Prediction", caption: str, display: Display) -> None:
    flags = f"  [{', '.join(prediction.flags)}]" if prediction.flags else ""
    line = f"{file}  {prediction.label}  {prediction.confidence:.1%}{flags}"
    display.say(line, "yellow" if flags else None)
    if caption:  # Apart from the results, which a program may be reading.
        display.errors.print(f"  {caption}")


def _show_ending(
    answers: list["Prediction"], tally: ShiftTally, explain: Overlays | None, display: Display
) -> None:
    if len(versions := {each.version for each in answers}) > 1:
        display.errors.print(
            f"Versions {', '.join(sorted(map(str, versions)))} answered. --csv says which."
        )
    if any(each.deferred is not None for each in answers):
        deferred = sum(bool(each.deferred) for each in answers)
        display.errors.print(f"{deferred:,} of {len(answers):,} images went to the whole ensemble.")
    if explain and answers:
        display.errors.print(f"Overlays are in {explain.folder}")
    if answers[1:]:  # Nobody takes one image for a cohort.
        shift = tally.shift()
        display.errors.print(shift.words, style=shift.style)


def _patients_by_file(entries: Sequence[Entry], pattern: str | None) -> dict[Path, str | None]:
    """A file that is named twice goes by the first row that has a patient."""
    whose: dict[Path, str | None] = {}
    for entry, patient in zip(entries, patients_of(entries, by_pattern=bool(pattern)), strict=True):
        file = as_path(entry.location)
        whose[file] = whose.get(file) or patient
    return whose


def expand(
    paths: Sequence[Path], columns: Chosen, pattern: str | None, problems: list[str]
) -> list[Entry]:
    """A file counts once, but a manifest keeps all its rows."""
    entries: list[Entry | str] = []
    named: set[Path] = set()
    look_up(path for path in paths if is_image_path(path.name))
    for path in dict.fromkeys(paths):
        if not (_is_table(path) or path.exists()):
            raise InputError(f"{path} does not exist")
        if _is_table(path):
            with noting(problems):  # A shell's * may have brought in a stray text file.
                entries += list_entries(absolute(str(path)), columns, pattern)
            continue
        found = find_images(path) if path.is_dir() else [path]
        # An earlier --explain may have left its overlays among the images.
        found = [file for file in found if file == path or not file.name.endswith(OVERLAY_ENDING)]
        if not found:
            raise InputError(f"{path} holds no {FORMATS} images")
        entries += [str(file) for file in found if file not in named]
        named.update(found)
    if not entries:
        raise InputError("\n".join(problems))
    # All at once: which part of a path is the patient shows only beside the other paths.
    loose = iter(file_entries([each for each in entries if isinstance(each, str)], pattern))
    return [next(loose) if isinstance(each, str) else each for each in entries]


def _is_table(path: Path) -> bool:
    return is_manifest(path.name) and path.is_file()


def _reading(paths: Sequence[Path], overrides: Sequence[str]) -> tuple[Chosen, str | None]:
    """The manifests' columns, and the pattern of patients' names."""
    if not overrides:
        return {}, None
    from histoline.settings.config import config_within  # Slow, and seldom needed.

    data = config_within(SETTINGS, overrides, "predict").data
    columns = {str(role): name for role, name in data.columns.items()}
    if columns and not any(map(_is_table, paths)):
        raise InputError(f"data.columns.{min(columns)} does nothing without a manifest")
    return columns, data.group_pattern


def classify(
    predictor: "Predictor",
    files: list[Path],
    explain: Overlays | None,
    overlays: dict[Path, Output],
    problems: list[str],
    fast: bool,
    vectors: Embeddings | None = None,
) -> Iterator[tuple[Path, "Prediction", str]]:
    """Each file, with its prediction and its overlay's caption."""
    if explain is None:
        ask = predictor.iter_embed if vectors else partial(predictor.iter_predict, fast=fast)
        return (
            (file, vectors.take(file, each) if vectors else each, "")
            for file, each in _answered(ask, files, problems)
        )

    def save(job: tuple[Path, "Explanation"]) -> tuple[Path, "Prediction", str]:
        """Returns no pixels, so that they can be freed."""
        file, explanation = job
        return file, explanation.prediction, explain.save(file, explanation, overlays[file])

    asked: int | str = -1
    if explain.class_name:
        asked = find_class(explain.class_name, predictor.info().classes, "--class")
    if vectors:  # No signature gives both. The maps' pass reports the unreadable files.
        for file, each in _answered(predictor.iter_embed, files, []):
            vectors.take(file, each)
    is_guided = METHODS[explain.method].is_guided
    mapping = partial(predictor.iter_explain, class_index=asked, guided=is_guided)
    return map_in_threads(save, _answered(mapping, files, problems))


def _answered[Answer](
    ask: Callable[..., Iterator[Answer]], files: list[Path], problems: list[str]
) -> Iterator[tuple[Path, Answer]]:
    pending = deque(files)

    def note(error: InputError) -> None:
        pending.popleft()
        problems.append(str(error))

    return ((pending.popleft(), each) for each in ask(fetched(files), on_error=note))


def _keep_partial(table: Output, content: bytes, display: Display) -> None:
    """The rows so far go beside the table, which is only ever whole."""
    with contextlib.suppress(InputError):  # What stopped the command matters more.
        if not table.is_stream:
            table = replace(table, path=table.path.with_name(f"partial-{table.path.name}"))
        table.write(content)
        display.warn(f"The rows so far are in {table.path}")
