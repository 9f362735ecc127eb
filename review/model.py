"""The model behind the page, which may be slow, away, or replaced at any time."""

import contextlib
from collections.abc import Iterator

import grpc
from PIL import Image

from histoline.common.errors import InputError
from histoline.imaging.decode import Picture
from histoline.model.answers import Explanation, Prediction
from histoline.model.predictor import ImageSource, Refused
from histoline.review.cases import Answer, ReviewedRun
from histoline.review.store import ModelFacts, Store
from histoline.serving.client import Predictor, ServingError

# What can pass by itself.
ABSENCES = {
    grpc.StatusCode.UNAVAILABLE: "does not answer",
    grpc.StatusCode.CANCELLED: "does not answer",
    grpc.StatusCode.DEADLINE_EXCEEDED: "took too long",
    grpc.StatusCode.RESOURCE_EXHAUSTED: "is busy",
    grpc.StatusCode.NOT_FOUND: "has not loaded the model",
}


class ModelAway(InputError):
    pass


class ModelConnection:
    def __init__(self, predictor: Predictor, run: ReviewedRun, store: Store) -> None:
        self._predictor, self._store, self._model_id = predictor, store, run.model_id
        own = [ModelFacts(version=a.version, classes=run.classes) for _, a in run.tested[:1]]
        self._ids: dict[int | None, str] = {}  # By version.
        self.facts = own[0] if own else store.last_model()  # As last heard.

    def warm_up(self) -> None:
        """A signature's first call takes seconds, which a reviewer should not meet on a click."""
        with _plainly(passing=grpc.StatusCode.UNAVAILABLE):  # A wrong name is an error here.
            blank = [Picture(Image.new("RGB", (32, 32), "white"))]
            self.heard(self._predictor.explain(blank)[0].prediction)
            self._predictor.predict(blank)
            self._predictor.explain(blank, guided=True)

    def explain(self, picture: Picture, class_index: int, *, guided: bool) -> Explanation:
        with _plainly():
            return self._predictor.explain([picture], class_index, guided=guided)[0]

    def classify(self, sources: list[ImageSource]) -> list[Answer | None]:
        """None for an image that cannot be read, or that the model refuses."""
        answers: list[Answer | None] = []
        with _plainly():
            for each in self._predictor.iter_predict(
                sources, on_error=lambda _: answers.append(None)
            ):
                version = self.heard(each).version
                answers.append(Answer(version, each.label, each.confidence, None, bool(each.flags)))
        return answers

    def heard(self, prediction: Prediction) -> ModelFacts:
        """A model that was not pushed has an id, but no version."""
        version = self._model_id if prediction.version is None else prediction.version
        classes, model_id = list(prediction.probabilities), self._id_of(prediction.version)
        facts = ModelFacts(version=str(version), classes=classes, model_id=model_id)
        if facts != self.facts:
            self._store.keep_model(facts)
            self.facts = facts
        return facts

    def _id_of(self, version: int | None) -> str:
        """Two workspaces may each have a version 1. Empty where the server does not say."""
        if version not in self._ids:
            with contextlib.suppress(ServingError):
                info, answering = self._predictor.identify()
                self._ids[answering] = info.model_id
        return self._ids.get(version, "")


@contextlib.contextmanager
def _plainly(passing: grpc.StatusCode | None = None) -> Iterator[None]:
    try:
        yield
    except ServingError as error:
        code = error.__cause__.code() if isinstance(error.__cause__, grpc.RpcError) else None
        if code in ABSENCES and passing in (None, code) and not isinstance(error, Refused):
            raise ModelAway(f"The model server {ABSENCES[code]}.") from error
        raise
