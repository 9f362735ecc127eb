"""The folder of one slide's results, which are replaced together, and by that slide's alone."""

import contextlib
import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from histoline.cli.files import slide_kinds as kinds
from histoline.cli.files.origins import marked_png, origin, origin_of
from histoline.common.bucket_paths import BucketPath, real_location
from histoline.common.errors import InputError
from histoline.imaging.bucket_slides import fingerprint_at
from histoline.imaging.slide_finding import name_of
from histoline.pipeline.outputs import Output, locked_folder, prepare_folder, write_together
from histoline.serving.slides.job import EMBEDDINGS_FILE, Draft
from histoline.serving.slides.record import RECORD_FILE, SlideRecord
from histoline.serving.slides.results import ATTENTION_FILE, MAP_FILE, TOP_FOLDER, finished_slide
from histoline.serving.slides.tables import PARTIAL_FILE
from histoline.serving.slides.top_tiles import HEATMAP_NAME

BYTES_SAMPLED = 2**20
DRAFT = ".histoline-draft-"
# What a command that was killed may leave. The second is from `atomic.staged`.
LEFTOVER = re.compile(rf"{re.escape(DRAFT)}.*|\.[0-9a-f]{{32}}")


class _Taken(InputError):
    pass


@dataclass(frozen=True)
class SlideFolder:
    path: Path
    mark: str
    embeddings: Path  # All the slides' lie in one folder, as their loaders expect.

    def check(self, *, with_embeddings: bool = False) -> None:
        for name in kinds.BY_NAME:
            self._output(name).check()
        if os.path.lexists(top := self.path / TOP_FOLDER):
            prepare_folder(top)
        if with_embeddings:
            self._output(EMBEDDINGS_FILE).check()

    @contextlib.contextmanager
    def draft(self) -> Iterator[Draft]:
        def save_map(picture: Image.Image, file: Path) -> None:
            file.write_bytes(marked_png(picture, self.mark, 3))

        clear_leftovers(self.path)
        with tempfile.TemporaryDirectory(prefix=DRAFT, dir=self.path) as folder:
            partial = self.path / PARTIAL_FILE
            yield Draft(self.embeddings.stem, self.path, Path(folder), partial, save_map)

    def finish(self, draft: Draft, record: SlideRecord) -> SlideRecord:
        """Takes in the draft's files. The folder has no record while they are a mix of two."""
        files = sorted(file for file in draft.folder.rglob("*") if file.is_file())
        contents = {self._output(f.relative_to(draft.folder).as_posix()): f for f in files}
        sizes = {self._name(output.path): file.stat().st_size for output, file in contents.items()}
        kept = self._valid_embeddings(record)
        record = record.model_copy(update={"files": kept | sizes})
        for output in contents:
            output.check()
        stale = self._earlier_extras() - {output.path for output in contents}
        stale -= {self.embeddings} if kept else set()
        with self._output(RECORD_FILE).staging(record.as_bytes()):
            (self.path / RECORD_FILE).unlink(missing_ok=True)
            write_together(contents)
            for file in [draft.partial_table, *stale]:
                file.unlink()
        return record

    def _valid_embeddings(self, record: SlideRecord) -> dict[str, int]:
        """Their entry in the earlier record, if that is of the same tiles and model."""
        earlier, name = finished_slide(self.path), self._name(self.embeddings)
        if not (earlier and earlier.is_whole and name in earlier.record.files):
            return {}
        old, new = (
            (each.model_id, each.digest, each.options.model_dump(exclude={"top", "fast"}))
            for each in (earlier.record, record)
        )
        return {name: earlier.record.files[name]} if old == new else {}

    def _earlier_extras(self) -> set[Path]:
        """The files that not every slide gets. None may stay beside another model's answers."""
        names = [f"{TOP_FOLDER}/{file.name}" for file in (self.path / TOP_FOLDER).glob("*")]
        names = [*filter(HEATMAP_NAME.fullmatch, names), ATTENTION_FILE, EMBEDDINGS_FILE]
        outputs = map(self._output, names)
        return {
            each.path for each in outputs if each.path.is_file() and each.kind.recognises(each.path)
        }

    def _output(self, name: str) -> Output:
        if name == EMBEDDINGS_FILE:
            return Output("--out", self.embeddings, kinds.EMBEDDINGS)
        return Output("--out", self.path / name, kinds.BY_NAME.get(name, kinds.HEATMAP))

    def _name(self, file: Path) -> str:
        return Path(os.path.relpath(file, self.path)).as_posix()


@contextlib.contextmanager
def slide_folder(slide: Path, out: Path | None) -> Iterator[Path]:
    """For a slide that is given alone, whose results lie in `out` itself.

    Without `out`, the first of NAME-histoline, NAME-histoline-2 and so on that is its own.
    """
    with contextlib.ExitStack() as stack:
        for path in [out] if out else map(Path, numbered(f"{stem_for(slide)}-histoline")):
            try:
                stack.enter_context(_claimed(path, slide))
                break
            except _Taken:
                if out:
                    raise
        yield path


@contextlib.contextmanager
def _claimed(path: Path, slide: Path) -> Iterator[None]:
    with locked(path):
        if holds_another(path, slide):
            raise _Taken(f"{path} holds another slide's results. Give --out another folder.")
        SlideFolder(path, "", path).check()
        yield


def locked(path: Path) -> contextlib.AbstractContextManager[None]:
    busy = _Taken(f"Another command is writing to {path}. Give --out another folder.")
    return locked_folder(path, busy)


def holds_another(folder: Path, slide: Path) -> bool:
    if mark := origin_of(folder / MAP_FILE):
        return mark != mark_of(slide, folder)
    finished = finished_slide(folder)
    return finished is not None and real_location(finished.file) != real_location(slide)


def mark_of(slide: Path, folder: Path) -> str:
    """With a part of its content: a script may copy one slide after another to the same name."""
    if isinstance(slide, BucketPath):
        return origin(slide, folder, fingerprint_at(slide).encode())
    size = slide.stat().st_size
    with slide.open("rb") as file:
        file.seek(size // 2)
        return origin(slide, folder, str(size).encode() + file.read(BYTES_SAMPLED))


def stem_for(slide: Path) -> str:
    """A DICOM series goes by its folder."""
    name = name_of(slide)
    return name.name if os.path.isdir(name) else name.stem


def numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))


def clear_leftovers(folder: Path) -> None:
    """Only while the folder is locked."""
    for path in folder.iterdir():
        if path.name.startswith(DRAFT):
            shutil.rmtree(path, ignore_errors=True)
        elif LEFTOVER.fullmatch(path.name) and path.is_file():
            path.unlink()
