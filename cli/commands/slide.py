"""`histoline slide`."""

import contextlib
import functools
import os
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.cli.files.slide_folder import locked, slide_folder
from histoline.cli.files.slide_list import Listed, list_slides
from histoline.cli.files.slide_results import Results, has_slide_folders
from histoline.cli.files.slide_table import WAITING, table_output
from histoline.cli.model_source import ModelSource
from histoline.cli.slide_words import call_of, show_calls, show_slide
from histoline.common.bucket_paths import as_path
from histoline.common.bucket_view import current_view, viewing
from histoline.common.display import Display, StepLine
from histoline.common.errors import BucketError, InputError
from histoline.common.wording import counted
from histoline.imaging.bucket_slides import fingerprint_at, holding, needs_fetching, slide_at
from histoline.serving.slides.content import stamp_of
from histoline.serving.slides.job import Job
from histoline.serving.slides.record import SlideRecord, Source
from histoline.serving.slides.request import Request
from histoline.serving.slides.results import SLIDES_FILE

if TYPE_CHECKING:
    from histoline.datasets.tables import Chosen
    from histoline.serving.slides.classifier import Classifier


DOWNLOADS = ".histoline-downloads"  # What is known of slides in buckets, and the one being read.
SETTINGS = "data.columns.path", "data.columns.label", "data.columns.patient", "data.leave_out"


def classify_slides(
    locations: Sequence[str | Path],
    source: ModelSource,
    request: Request,
    out: Path | None,
    display: Display,
    overrides: Sequence[str] = (),
) -> None:
    source.check(display)
    request, columns = _with_settings(request, overrides)
    with viewing():
        paths = list(map(as_path, locations))
        first, *others = slides = list_slides(paths, columns)
        is_alone = not others and not first.source.manifest and as_path(first.source.name) in paths
        if is_alone and not (out and has_slide_folders(out)):
            _classify_one(first, source, request, out, display)
        else:
            _classify_many(slides, source, request, out or _default_folder(paths), display)


def _with_settings(request: Request, overrides: Sequence[str]) -> tuple[Request, "Chosen"]:
    if not overrides:
        return request, {}
    from histoline.settings.config import config_within  # Slow, and seldom needed.

    config = config_within(SETTINGS, overrides, "slide")
    if "data.leave_out" in config.given:
        request = replace(request, leave_out=config.data.leave_out)
    return request, {str(role): name for role, name in config.data.columns.items()}


def _classify_one(
    slide: Listed, source: ModelSource, request: Request, out: Path | None, display: Display
) -> None:
    """A failure leaves earlier results as they are, slides.csv among them."""
    if not needs_fetching(slide.file):
        request.scale.of_slide(slide_at(slide.file), is_alone=True)  # Before the model loads.
    with (
        slide_folder(slide.file, out) as path,
        _opened(path, source, request, display) as results,
        holding(slide.file),
    ):
        job = _job(slide, results.classifier, is_alone=True)
        if record := results.reuse(job, path):
            display.say("This model has classified the slide already, with these options.")
        record = record or results.classify(job, path, display.step)
        results.table.write()
    show_slide(record, display)
    display.say(f"Results: {path}")


def _classify_many(
    slides: list[Listed], source: ModelSource, request: Request, out: Path, display: Display
) -> None:
    with locked(out), _opened(out, source, request, display) as results:
        batch = _Batch(results, display, is_alone=not slides[1:])
        with display.step("Finding slides") as line:
            waiting = [each for slide in slides if (each := batch.foresee(slide))]
            line.summary = f"{len(waiting):,} to classify, {batch.calls.total():,} done already"
        batch.warn_of_resolutions()
        results.table.write()
        for number, work in enumerate(waiting, start=1):
            work(f"Slide {number:,} of {len(waiting):,}")
            results.table.write()
        batch.warn_of_resolutions()
    show_calls(batch.calls, results.classifier.info, display)
    if batch.differing:
        differ = counted(batch.differing, "slide differs", "slides differ")
        display.say(f"{differ} from the training data: see the column shift.", "yellow")
    if others := len(results.of_other_models):
        hold = counted(others, "folder holds", "folders hold")
        display.warn(f"{hold} another model's results, which {SLIDES_FILE} leaves out.")
    display.say(f"Results: {out / SLIDES_FILE}")
    if batch.problems:
        heading = f"{len(batch.problems):,} of {counted(len(slides), 'slide')} had no answer:"
        raise InputError.listing(heading, batch.problems)


@dataclass
class _Batch:
    """A bad slide costs no other its result."""

    results: Results
    display: Display
    is_alone: bool
    calls: Counter[str | None] = field(default_factory=Counter)
    differing: int = 0
    at_own_resolution: int = 0
    problems: list[str] = field(default_factory=list)

    def foresee(self, slide: Listed) -> Callable[[str], None] | None:
        """The work, which takes its title. None for a slide that is done, or cannot be."""
        with self._going_on(slide.source, folder := self.results.places.known(slide.file)):
            if needs_fetching(slide.file):  # It is planned in its turn, so as to be fetched once.
                self.results.table.withhold(folder, slide.source, WAITING)
                return functools.partial(self._fetch_and_classify, slide)
            if planned := self._plan(slide):
                return functools.partial(self._classify, *planned)
        return None

    def warn_of_resolutions(self) -> None:
        count, self.at_own_resolution = self.at_own_resolution, 0
        if self.results.classifier.request.scale.slide_mpp and count:
            have = counted(count, "slide keeps", "slides keep")
            self.display.warn(
                f"--slide-mpp is for slides that state no resolution: {have} another."
            )

    def _plan(self, slide: Listed) -> tuple[Job, Path] | None:
        results, file = self.results, slide.file
        job = _job(slide, results.classifier, is_alone=self.is_alone)
        given = results.classifier.request.scale.slide_mpp
        self.at_own_resolution += job.options.slide_mpp != (given, given)
        folder = results.places.find(file, job.fingerprint)
        if record := results.reuse(job, folder):
            self._count(record)
            return None
        results.table.withhold(folder, job.source, WAITING)
        return job, folder

    def _fetch_and_classify(self, slide: Listed, title: str) -> None:
        known = self.results.places.known(slide.file)
        with self._going_on(slide.source, known), contextlib.ExitStack() as stack:
            with self.display.step("Fetching") as line:
                line.summary = slide.source.name
                stack.enter_context(holding(slide.file))
            if planned := self._plan(slide):
                self._classify(*planned, title)

    def _classify(self, job: Job, folder: Path, title: str) -> None:
        with self._going_on(job.source, folder), self.display.step(title) as line:
            line.summary = job.source.name
            with holding(job.source.file):
                record = self.results.classify(job, folder, _unseen_step)
            line.summary += f"  {call_of(record)}"
            self._count(record)

    def _count(self, record: SlideRecord) -> None:
        self.calls[record.predicted] += 1
        self.differing += record.shift.verdict == "differs"

    @contextlib.contextmanager
    def _going_on(self, source: Source, folder: Path | None) -> Iterator[None]:
        from histoline.model.predictor import Refused, ServingError

        try:
            with self.display.unwrapping():
                yield
        except Exception as error:
            if isinstance(error, BucketError | ServingError) and not isinstance(error, Refused):
                raise  # The next slide would fare no better.
            cause = str(error)
            if not isinstance(error, InputError):  # Readers of damaged files raise anything.
                cause = traceback.format_exception_only(error)[0].strip()[:300]
            self.results.table.withhold(folder, source, cause)
            is_named = Path(source.file).name in cause
            self.problems.append(cause if is_named else f"{source.name}: {cause}")


@contextlib.contextmanager
def _opened(
    path: Path, source: ModelSource, request: Request, display: Display
) -> Iterator[Results]:
    table_output(path).check()
    current_view().cache = path / DOWNLOADS
    display.log_to()
    with source.one_version(display) as (model, _):
        from histoline.serving.slides.classifier import Classifier  # Late: it loads TensorFlow.

        yield Results(path, Classifier(model, request, is_local=source.folder is not None))


def _job(slide: Listed, classifier: "Classifier", *, is_alone: bool) -> Job:
    request, opened = classifier.request, slide_at(slide.file)
    listed = (slide.microns, slide.microns) if slide.microns else None
    options = request.options(
        listed or request.scale.of_slide(opened, is_alone=is_alone), classifier.info
    )
    return Job(slide.source, fingerprint_at(slide.file), stamp_of(slide.file), options)


def _unseen_step(name: str) -> contextlib.AbstractContextManager[StepLine]:
    return contextlib.nullcontext(StepLine(name))


def _default_folder(paths: Sequence[Path]) -> Path:
    name = "" if paths[1:] else Path(os.path.abspath(paths[0])).stem
    return Path(f"{name or 'slides'}-histoline")
