"""The Python client: the same calls for a gRPC server and for a SavedModel on disk."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Self

import grpc
import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from histoline.imaging.decode import Picture, decode_picture, read_picture
from histoline.imaging.errors import InputError
from histoline.imaging.parallel import map_in_threads
from histoline.serving.answers import Explanation as Explanation
from histoline.serving.answers import Prediction as Prediction
from histoline.serving.answers import Row
from histoline.serving.model_info import ModelInfo
from histoline.serving.session import ModelSession, cause_of
from histoline.serving.tensors import MESSAGE_LIMITS, Arrays, predict_request, strings, to_arrays
from histoline.serving.versions import DEFAULT_MODEL_NAME, find_saved_model

type ImageSource = str | os.PathLike[str] | bytes | Picture | Callable[[], Picture]

IMAGES_PER_REQUEST = 16
PIXELS_PER_REQUEST = 16_000_000
# The second keeps the model busy while the first one's answer travels.
REQUESTS_AT_ONCE = 2


class ServingError(InputError):
    """The server could not be reached, or the model refused the request."""


class MissingSignature(ServingError):
    def __init__(self, signature: str) -> None:
        super().__init__(f"This model has no {signature}. `histoline run` exports one that has.")


class Predictor(ABC):
    def predict(self, images: Iterable[ImageSource]) -> list[Prediction]:
        """Classify files, or their bytes, in any supported format."""
        return list(self.iter_predict(images))

    def explain(
        self, images: Iterable[ImageSource], class_index: int = -1, *, guided: bool = False
    ) -> list[Explanation]:
        """Classify, and map the evidence for `class_index` (-1: each image's predicted class)."""
        return list(self.iter_explain(images, class_index, guided=guided))

    def iter_predict(self, images: Iterable[ImageSource]) -> Iterator[Prediction]:
        """As `predict`, for any number of images: it reads only a few ahead of the model."""
        for _, row, version in self._answers("serving_default", images, None):
            yield Prediction.of(row, version)

    def iter_explain(
        self, images: Iterable[ImageSource], class_index: int = -1, *, guided: bool = False
    ) -> Iterator[Explanation]:
        signature = "guided_gradcam" if guided else "gradcam"
        for picture, row, version in self._answers(signature, images, class_index):
            yield Explanation.of(row, version, picture.rgb, class_index)

    def probe(self) -> Explanation:
        """The answer for a blank image, which tells any model's classes, version and outputs."""
        return self.explain([Picture(Image.new("RGB", (32, 32), "white"))])[0]

    def info(self) -> ModelInfo:
        outputs, _ = self._call("model_info", {"anything": strings([b""])})
        return ModelInfo.model_validate_json(outputs["json"][0])

    def _answers(
        self, signature: str, images: Iterable[ImageSource], class_index: int | None
    ) -> Iterator[tuple[Picture, Row, int | None]]:
        def ask(batch: list[Picture]) -> tuple[list[Picture], Arrays, int | None]:
            inputs = {"image_bytes": strings(list(map_in_threads(Picture.encoded, batch)))}
            if class_index is None:
                return batch, *self._call(signature, inputs)
            asked = np.full(len(batch), class_index, np.int64)
            return batch, *self._call(signature, {**inputs, "class_index": asked})

        requests = batches(map_in_threads(_as_picture, images))
        for batch, outputs, version in map_in_threads(ask, requests, REQUESTS_AT_ONCE):
            for number, picture in enumerate(batch):
                yield picture, {name: each[number] for name, each in outputs.items()}, version

    @abstractmethod
    def _call(self, signature: str, inputs: Arrays) -> tuple[Arrays, int | None]:
        """The outputs, and the version that gave them."""


class Client(Predictor):
    """Asks TF Serving, or Histoline's local server, at `host:port`."""

    def __init__(
        self, address: str, model_name: str = DEFAULT_MODEL_NAME, timeout: float = 120
    ) -> None:
        self._address, self._model_name, self._timeout = address, model_name, timeout
        self._channel = grpc.insecure_channel(address, options=MESSAGE_LIMITS)
        self._stub = PredictionServiceStub(self._channel)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, signature: str, inputs: Arrays) -> tuple[Arrays, int | None]:
        request = predict_request(self._model_name, signature, inputs)
        try:
            response = self._stub.Predict(request, timeout=self._timeout)
        except grpc.RpcError as error:
            is_unmet = error.code() == grpc.StatusCode.FAILED_PRECONDITION
            if is_unmet and "not found" in error.details():
                raise MissingSignature(signature) from error
            if error.code() == grpc.StatusCode.UNAVAILABLE:
                message = f"No server answers at {self._address} ({error.details()})"
            else:
                message = f"{self._address} answered {error.code().name}: {error.details()}"
            raise ServingError(message) from error
        return to_arrays(response.outputs), response.model_spec.version.value


class LocalModel(Predictor):
    """Runs a SavedModel, or the one that a workspace serves, in this process."""

    def __init__(self, folder: str | os.PathLike[str], model_name: str | None = None) -> None:
        path = find_saved_model(Path(folder), model_name)
        self._session = ModelSession(path)
        self._version = int(path.name) if path.name.isdecimal() else None

    def info(self) -> ModelInfo:
        return ModelInfo.read(self._session.path)

    def _call(self, signature: str, inputs: Arrays) -> tuple[Arrays, int | None]:
        if signature not in self._session.signatures:
            raise MissingSignature(signature)
        try:
            return self._session.call(signature, inputs), self._version
        except tf.errors.InvalidArgumentError as error:
            raise ServingError(cause_of(error)) from error


def batches(pictures: Iterable[Picture]) -> Iterator[list[Picture]]:
    """Bounded in pixels too, so that large photos neither fill the memory nor a message."""
    batch: list[Picture] = []
    for picture in pictures:
        batch.append(picture)
        pixels = sum(each.rgb.width * each.rgb.height for each in batch)
        if len(batch) == IMAGES_PER_REQUEST or pixels >= PIXELS_PER_REQUEST:
            yield batch
            batch = []
    if batch:
        yield batch


def _as_picture(image: ImageSource) -> Picture:
    if isinstance(image, Picture):
        return image
    if callable(image):
        return image()
    return decode_picture(image) if isinstance(image, bytes) else read_picture(Path(image))
