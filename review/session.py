"""What the page can do, apart from HTTP."""

import contextlib
import io
import threading
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from histoline.common.atomic import write_atomically
from histoline.common.errors import InputError
from histoline.common.parallel import map_in_threads
from histoline.imaging.decode import decode_picture
from histoline.imaging.files import read_file
from histoline.imaging.overlay import Palette, within
from histoline.model.explanations.methods import METHODS, Method
from histoline.review.cases import Answer, Case, ReviewedRun, UnknownCase, listing
from histoline.review.model import ModelConnection
from histoline.review.slides.places import Place
from histoline.review.slides.result import Result
from histoline.review.slides.shelf import Shelf
from histoline.review.slides.views import slide_case, tile_case
from histoline.review.store import Store, Upload
from histoline.review.verdicts import Opinion, person
from histoline.review.views import LONGEST_SHOWN, view_of
from histoline.serving.client import Predictor

MOST_DROPPED_BYTES = 4_000_000_000
MOST_FILES = 64  # In one request from the page.


class Session:
    """Only `view` and `classify` ask the model, so that nothing else waits or fails with it."""

    def __init__(
        self, model: Predictor, run: ReviewedRun, store: Store, shelf: Shelf | None = None
    ) -> None:
        self.shelf = shelf
        self.run, self.store, self.model = run, store, ModelConnection(model, run, store)
        self._dropped = {d: self._upload(d, *each) for d, each in store.uploads().items()}
        self._answers: dict[str, Answer | None] = {}  # For dropped images.
        self._dropped_bytes = 0
        self._lock = threading.Lock()

    def listed(self) -> list[dict[str, Any]]:
        run = self.run
        with self._lock:
            dropped = [self._listed_upload(case) for case in self._dropped.values()]
        answered = {"test": run.tested, "suspect": run.suspects, "validation": run.validated}
        first: dict[tuple[str, str], dict[str, Any]] = {}  # Copies share their verdicts.
        for kind, cases in answered.items():
            for case, answer in cases:
                first.setdefault((kind, case.digest), listing(case, kind, answer))
        seen = {digest for _, digest in first} | {each["digest"] for each in dropped}
        # They are in no list, unless an earlier run's review left a dispute.
        judged = {each.digest for each in self.store.verdicts()} & run.by_digest.keys()
        others = [listing(run.by_digest[digest], "other", None) for digest in judged - seen]
        return [*first.values(), *dropped, *others]

    def drop(self, files: Iterable[tuple[str, bytes]]) -> list[dict[str, Any]]:
        """From each file's name and content to its listing, or to why it was not taken."""
        uploads = list(map_in_threads(_read_upload, files))
        with self._lock:
            self._keep(each for each in uploads if isinstance(each, Upload))
            return [self._outcome(each) for each in uploads]

    def _keep(self, uploads: Iterable[Upload]) -> None:
        """Those that are new, as far as there is room."""
        new, total = dict[str, Upload](), self._dropped_bytes
        for each in uploads:
            is_new = each.digest not in self._dropped and each.digest not in new
            if is_new and total + len(each.encoded) <= MOST_DROPPED_BYTES:
                new[each.digest], total = each, total + len(each.encoded)
        for each, file in zip(new.values(), self.store.keep_uploads(new.values()), strict=True):
            self._dropped[each.digest] = self._upload(each.digest, each.name, file)
        self._dropped_bytes = total

    def _outcome(self, upload: Upload | InputError) -> dict[str, Any]:
        if isinstance(upload, InputError):
            return {"error": str(upload)}
        if case := self._dropped.get(upload.digest):
            return self._listed_upload(case)
        return {
            "error": f"past the limit of {MOST_DROPPED_BYTES // 10**9} GB of dropped images. "
            "Start `histoline review` again: all so far is kept."
        }

    def remove(self, digest: str) -> None:
        """The manifest of an earlier export may name the file of a judged or a run's image."""
        with self._lock:
            if any(each.digest == digest and not each.is_empty for each in self.store.verdicts()):
                raise InputError("This image has a verdict, so it is kept.")
            case = self.run.by_digest.get(digest)
            if case and Path(case.row["path"]).is_relative_to(self.store.folder):
                raise InputError("The run uses this image, so it is kept.")
            self.store.remove_upload(digest)
            self._dropped.pop(digest, None)

    def classify(self, digests: list[str]) -> dict[str, Answer | None]:
        """The answers for the first few of these dropped images."""
        some = digests[:MOST_FILES]
        new = [case for d in some if d not in self._answers and (case := self._dropped.get(d))]
        answers = self.model.classify([case.read for case in new])
        self._answers |= {case.digest: each for case, each in zip(new, answers, strict=True)}
        return {digest: self._answers.get(digest) for digest in some}

    def view(
        self, digest: str, class_index: int, method: Method, palette: Palette
    ) -> dict[str, Any]:
        """All from one answer, so that a new version cannot come between the class and its map."""
        picture = self._case(digest).picture()
        answer = self.model.explain(picture, class_index, guided=METHODS[method].is_guided)
        return view_of(answer, method, palette) | self.model.heard(answer.prediction).model_dump()

    def image(self, digest: str) -> bytes:
        picture = self._case(digest).picture()
        if max(picture.rgb.size) <= LONGEST_SHOWN:
            return picture.encoded()
        return replace(picture, rgb=within(picture.rgb, LONGEST_SHOWN), original=None).encoded()

    def record(self, digest: str, opinion: Opinion) -> None:
        with self._lock:
            case, result = self._case(digest), self._result(digest)
            if result:
                self.store.keep_slide(result.digest, result.source)
            if opinion.withdraws:
                self._withdraw(case, opinion.reviewer)
            self.store.add(opinion, digest, case.name, case.label)
        if result and Place.of(digest) and (opinion.label or opinion.settlement):
            self._keep_pixels(case)

    def _keep_pixels(self, tile: Case) -> None:
        """The verdict stands without them, and the export says where they are missing."""
        with contextlib.suppress(InputError, OSError):
            if not (self.run.is_of_slides or (file := self.store.tile_file(tile.digest)).exists()):
                tile.picture().rgb.save(encoded := io.BytesIO(), "PNG")
                write_atomically(file, encoded.getvalue())

    def _withdraw(self, case: Case, reviewer: str) -> None:
        """Under every version and on every copy, or an older label would take its place."""
        digests = self.run.digests_of(case.identity)
        for each in self.store.verdicts():
            if each.label and each.digest in digests and person(each.reviewer) == person(reviewer):
                undone = Opinion(reviewer=reviewer, version=each.version, label=None)
                self.store.add(undone, each.digest, each.name, each.former_label)

    def _case(self, digest: str) -> Case:
        result, place = self._result(digest), Place.of(digest)
        if case := self._dropped.get(digest) or self.run.by_digest.get(digest):
            # The slide may be elsewhere than the run had it, and be cut in another way.
            return replace(case, read=tile_case(result, place).read) if result and place else case
        if result:
            return tile_case(result, place) if place else slide_case(result, self.run)
        raise UnknownCase("There is no such image. If it was dropped here, drop it again.")

    def _result(self, digest: str) -> Result | None:
        place = Place.of(digest)
        return self.shelf.find(place.slide if place else digest) if self.shelf else None

    def _upload(self, digest: str, name: str, file: Path) -> Case:
        patient = self.run.patient_of(name, "")
        own = Case(digest, digest, name, lambda: read_file(file), patient=patient)
        known = self.run.by_digest.get(digest)
        return replace(known, read=own.read) if known else own

    def _listed_upload(self, case: Case) -> dict[str, Any]:
        return listing(case, "dropped", self._answers.get(case.digest))


def _read_upload(file: tuple[str, bytes]) -> Upload | InputError:
    name, data = file
    try:
        picture = decode_picture(data)
    except InputError as error:
        return error
    return Upload(picture.digest(), name, picture.encoded())
