"""What the page can do, apart from HTTP."""

import contextlib
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from histoline.imaging.decode import Picture, decode_picture
from histoline.imaging.errors import InputError
from histoline.imaging.files import read_file
from histoline.imaging.overlay import Palette, base64_jpeg, overlay, within
from histoline.serving.answers import FLAGS, Explanation, Method, Prediction
from histoline.serving.client import MissingSignature, Predictor
from histoline.serving.review.cases import Case, ReviewedRun
from histoline.serving.review.store import Opinion, Store, Verdict

LONGEST_SHOWN, LONGEST_MEMBER = 2560, 400
# Dropped images wait in a temporary folder. Only those with a verdict are kept.
MOST_WAITING_BYTES = 4_000_000_000


class UnknownCase(InputError):
    pass


class Session:
    def __init__(self, model: Predictor, run: ReviewedRun, store: Store, scratch: Path) -> None:
        self.run, self.store, self._model, self._scratch = run, store, model, scratch
        self._of_run = {case.digest: case for case in sorted(run.cases, key=_is_listed)}
        self._dropped = {d: _dropped(d, name, file) for d, (name, file) in store.uploads().items()}
        self._waiting: dict[str, Path] = {}
        self._waiting_bytes = 0
        self._lock = threading.Lock()

    def listed(self) -> list[dict[str, Any]]:
        with self._lock:
            dropped = list(self._dropped.values())
        tested = filter(_is_listed, self._of_run.values())
        return [
            *(self._listing(c, False) for c in tested),
            *(self._listing(c, True) for c in dropped),
        ]

    def model_facts(self) -> dict[str, Any]:
        blank = self._model.probe()
        return {
            "classes": list(blank.prediction.probabilities),
            "version": self._version(blank.prediction),
            "has_flags": blank.evidence is not None,
        }

    def warm_up(self) -> None:
        """A signature's first call takes seconds, which a reviewer should not meet on a click."""
        blank = self._model.probe()
        self._model.predict([Picture(blank.image)])
        with contextlib.suppress(MissingSignature):
            self._model.explain([Picture(blank.image)], guided=True)

    def drop(self, name: str, data: bytes) -> dict[str, Any]:
        picture = decode_picture(data)
        (prediction,) = self._model.predict([picture])
        digest = picture.digest()
        with self._lock:
            known = self._dropped.get(digest) or self._of_run.get(digest)
            case = known or _dropped(digest, name, self._hold(digest, picture.encoded()))
            self._dropped[digest] = case = replace(
                case,
                predicted=prediction.label,
                confidence=prediction.confidence,
                is_flagged=bool(prediction.flags),
            )
        return self._listing(case, True)

    def view(
        self, digest: str, class_index: int, method: Method, palette: Palette
    ) -> dict[str, Any]:
        """All from one answer, so that a new version cannot come between the class and its map."""
        picture = self._case(digest).picture()
        (answer,) = self._model.explain([picture], class_index, guided=method == "guided")
        prediction, shown = answer.prediction, within(answer.image, LONGEST_SHOWN)
        return {
            "version": self._version(prediction),
            "predicted": prediction.label,
            "probabilities": list(prediction.probabilities.items()),
            "uncertainty": prediction.uncertainty,
            "unfamiliarity": prediction.unfamiliarity,
            "flags": [FLAGS.get(flag, flag) for flag in prediction.flags],
            "map_class": answer.class_name,
            "method": method,
            "notes": answer.map_notes,
            "strength": answer.strength,
            "concentration": answer.concentration,
            "size": answer.image.size,
            "overlay": base64_jpeg(overlay(shown, answer.shown(method), palette)),
            "members": _members(answer, palette),
        }

    def image(self, digest: str) -> bytes:
        picture = self._case(digest).picture()
        if max(picture.rgb.size) <= LONGEST_SHOWN:
            return picture.encoded()
        return replace(picture, rgb=within(picture.rgb, LONGEST_SHOWN), original=None).encoded()

    def record(self, digest: str, opinion: Opinion) -> Verdict:
        with self._lock:
            case = self._case(digest)
            if waiting := self._waiting.get(digest):
                kept = self.store.keep_upload(digest, case.name, waiting.read_bytes())
                self._dropped[digest] = replace(case, read=lambda: read_file(kept))
                del self._waiting[digest]
        return self.store.add(opinion, digest, case.name, case.label)

    def _listing(self, case: Case, is_dropped: bool) -> dict[str, Any]:
        names = "digest", "name", "label", "predicted", "confidence", "is_flagged"
        patient = self.run.patient_of(case.name, "") if is_dropped else None
        return {n: getattr(case, n) for n in names} | {"dropped": is_dropped, "patient": patient}

    def _case(self, digest: str) -> Case:
        if case := self._of_run.get(digest) or self._dropped.get(digest):
            return case
        raise UnknownCase("There is no such image. If it was dropped here, drop it again.")

    def _hold(self, digest: str, encoded: bytes) -> Path:
        if self._waiting_bytes + len(encoded) > MOST_WAITING_BYTES:
            raise InputError(
                f"past the limit of {MOST_WAITING_BYTES // 10**9} GB of dropped images. "
                "Start `histoline review` again: verdicts are kept."
            )
        file = self._scratch / digest
        file.write_bytes(encoded)
        self._waiting[digest] = file
        self._waiting_bytes += len(encoded)
        return file

    def _version(self, prediction: Prediction) -> str:
        """A model that was not pushed has an id, but no version."""
        return str(self.run.model_id if prediction.version is None else prediction.version)


def _is_listed(case: Case) -> bool:
    return case.predicted is not None


def _dropped(digest: str, name: str, file: Path) -> Case:
    return Case(digest, digest, name, lambda: read_file(file))


def _members(answer: Explanation, palette: Palette) -> list[dict[str, Any]]:
    if len(answer.members) < 2:
        return []
    small, has_evidence = within(answer.image, LONGEST_MEMBER), answer.evidence != "none"
    maps = [
        ("Ensemble", answer.heatmap, None),
        *((m.name, m.heatmap, m.share) for m in answer.members),
    ]
    return [
        {
            "name": name,
            "share": share if has_evidence else None,
            "overlay": base64_jpeg(overlay(small, heatmap * has_evidence, palette)),
        }
        for name, heatmap, share in maps
    ]
