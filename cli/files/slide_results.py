"""The folder that `histoline slide` writes to: which slides are done, and what is left to do."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.cli.files import slide_kinds as kinds
from histoline.cli.files.slide_folder import SlideFolder, clear_leftovers, locked, mark_of
from histoline.cli.files.slide_places import Places
from histoline.cli.files.slide_table import SlideTable
from histoline.common.bucket_paths import as_path
from histoline.pipeline.outputs import Output
from histoline.serving.slides.content import digest_of
from histoline.serving.slides.job import Job, Steps, relative_file
from histoline.serving.slides.record import RECORD_FILE, SlideRecord, Source
from histoline.serving.slides.results import FinishedSlide, finished_slide, finished_slides

if TYPE_CHECKING:
    from histoline.serving.slides.classifier import Classifier


class Results:
    """`path` must be locked."""

    def __init__(self, path: Path, classifier: "Classifier") -> None:
        self.path, self.classifier = path, classifier
        self.places, self.table = Places(path), SlideTable(path, classifier.info.classes)
        self.of_other_models: set[Path] = set()
        clear_leftovers(path)
        for slide in finished_slides(path):
            self.places.add(slide)
            if slide.record.model_id == classifier.info.model_id:
                self.table.answer(slide.folder, slide.record)
            else:
                self.of_other_models.add(slide.folder)

    def reuse(self, job: Job, folder: Path) -> SlideRecord | None:
        """The earlier record, if the work would come out the same. It takes the slide's new row."""
        earlier = finished_slide(folder)
        if not (earlier and self._is_current(earlier, job)):
            return None
        source = _updated(earlier.record.source, job.source)
        place = relative_file(source, folder)
        changes = {"source": source, "relative_file": place, "stamp": job.stamp}
        if (record := earlier.record.model_copy(update=changes)) != earlier.record:
            Output("--out", folder / RECORD_FILE, kinds.BY_NAME[RECORD_FILE]).write(
                record.as_bytes()
            )
        self.table.answer(folder, record)
        return record

    def classify(self, job: Job, folder: Path, step: Steps) -> SlideRecord:
        with self._claimed(folder, as_path(job.source.file)) as own, own.draft() as draft:
            record = own.finish(draft, self.classifier.classify(job, draft, step))
        self.of_other_models.discard(folder)
        self.table.answer(folder, record)
        return record

    def _is_current(self, earlier: FinishedSlide, job: Job) -> bool:
        record, wants_embeddings = earlier.record, self.classifier.request.embeddings
        return (
            (record.fingerprint, record.options) == (job.fingerprint, job.options)
            and record.model_id == self.classifier.info.model_id
            and (not wants_embeddings or any(name.endswith(".h5") for name in record.files))
            and earlier.is_whole
            and (record.stamp == job.stamp or record.digest == digest_of(as_path(job.source.file)))
        )

    @contextlib.contextmanager
    def _claimed(self, folder: Path, file: Path) -> Iterator[SlideFolder]:
        with contextlib.nullcontext() if folder == self.path else locked(folder):
            own = SlideFolder(
                folder, mark_of(file, folder), self.places.embeddings_of(folder, file)
            )
            own.check(with_embeddings=self.classifier.request.embeddings)
            yield own


def has_slide_folders(results: Path) -> bool:
    return os.path.isdir(results) and any(map(finished_slide, results.iterdir()))


def _updated(earlier: Source, given: Source) -> Source:
    """A slide that is named without its manifest keeps what that said of it."""
    if given.manifest or not earlier.manifest:
        return given
    return earlier.model_copy(update={"file": given.file})
