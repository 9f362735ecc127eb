"""From images to answers in bounded batches, wherever the model runs."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from histoline.common.errors import InputError
from histoline.common.parallel import map_in_threads
from histoline.imaging.decode import Picture, decode_picture, read_picture
from histoline.model.answers import Explanation, Prediction, Row
from histoline.model.bag import Bag, Diagnosis
from histoline.model.export.info import ModelInfo
from histoline.model.export.tensors import Arrays, strings

# A callable is read in a thread, when its turn is near.
type ImageSource = str | os.PathLike[str] | bytes | Picture | Callable[[], Picture | bytes]
type OnError = Callable[[InputError], None] | None
type Answered = tuple[Arrays, int | None]  # The outputs, and the version that gave them.

IMAGES_PER_REQUEST = 16
PIXELS_PER_REQUEST = 16_000_000
# Under gRPC's default limit, which proxies keep. A larger image goes alone.
BYTES_PER_REQUEST = 4_000_000


class ServingError(InputError):
    """The server could not be reached, or the model refused the request."""


class Refused(ServingError):
    """The request's content or size was at fault, so a part of it may still succeed."""


class NoSuchClass(ServingError):
    pass


def refusal(message: str) -> ServingError:
    """For the model's own refusal of an input."""
    return NoSuchClass(message) if "class_index needs" in message else Refused(message)


class MissingSignature(ServingError):
    def __init__(self, signature: str) -> None:
        super().__init__(
            f"This model has no {signature} signature. `histoline run` exports one that has."
        )


@dataclass(frozen=True)
class _Ready:
    image: Image.Image
    encoded: bytes | None  # None where its pixels are sent.
    name: str  # To start an error with.

    @property
    def size(self) -> int:
        return (
            3 * self.image.width * self.image.height if self.encoded is None else len(self.encoded)
        )


type _Result = tuple[Image.Image, Row, int | None] | InputError


class Predictor(ABC):
    # The second request keeps the model busy while the first one's answer travels.
    concurrency = 2
    images_per_request, bytes_per_request = IMAGES_PER_REQUEST, BYTES_PER_REQUEST
    _classes: tuple[str, ...] = ()

    def predict(self, images: Iterable[ImageSource], *, fast: bool = False) -> list[Prediction]:
        """Classify files, or their bytes, in any supported format. `fast` allows an early exit.

        The first error is raised at the end, with every image's answer or error in its `results`.
        """
        return _collect(lambda on_error: self.iter_predict(images, fast=fast, on_error=on_error))

    def explain(
        self, images: Iterable[ImageSource], class_index: int | str = -1, *, guided: bool = False
    ) -> list[Explanation]:
        """As `predict`, with the maps for a class: its name, its index, or -1 for the predicted."""
        return _collect(lambda e: self.iter_explain(images, class_index, guided=guided, on_error=e))

    def iter_predict(
        self, images: Iterable[ImageSource], *, fast: bool = False, on_error: OnError = None
    ) -> Iterator[Prediction]:
        """For any number of images. One that fails goes to `on_error` in its turn, or is raised."""

        def ask(inputs: Arrays) -> Answered:
            return self._call("fast" if fast else "serving_default", inputs)

        answers = self._answers(ask, images, on_error, partial(_prepare, lazily=True))
        return (Prediction.of(row, version) for _, row, version in answers)

    def iter_embed(
        self, images: Iterable[ImageSource], *, on_error: OnError = None
    ) -> Iterator[Prediction]:
        """As `iter_predict`, with each image's `embedding`. The images go as pixels."""
        ask = partial(self._call, "pixels")
        answers = self._answers(ask, images, on_error, partial(_prepare, as_pixels=True))
        return (Prediction.of(row, version) for _, row, version in answers)

    def iter_explain(
        self,
        images: Iterable[ImageSource],
        class_index: int | str = -1,
        *,
        guided: bool = False,
        on_error: OnError = None,
    ) -> Iterator[Explanation]:
        signature = "guided_gradcam" if guided else "gradcam"

        def ask(inputs: Arrays) -> Answered:
            if isinstance(class_index, str):
                return self._call_by_name(signature, inputs, class_index)
            return self._call(signature, _with_class(inputs, class_index))

        for image, row, version in self._answers(ask, images, on_error, _prepare):
            yield Explanation.of(row, version, image, class_index)

    def diagnose(self, bag: Bag) -> Diagnosis | None:
        """One answer for a slide or patient. None where the model gives them no class."""
        return bag.diagnosis(self.info())

    def info(self) -> ModelInfo:
        return self.identify()[0]

    def identify(self) -> tuple[ModelInfo, int | None]:
        """What the model says of itself, and the version that says it."""
        outputs, version = self._call("model_info", {"anything": strings([b""])})
        return ModelInfo.model_validate_json(outputs["json"][0]), version

    def _call_by_name(self, signature: str, inputs: Arrays, name: str) -> Answered:
        """A new version can give the class another index, so each answer is checked."""
        for _ in range(3):
            index = self._classes.index(name) if name in self._classes else -1
            try:
                outputs, version = self._call(signature, _with_class(inputs, index))
            except NoSuchClass:
                outputs, version = self._call(signature, _with_class(inputs, index := -1))
            self._classes = classes = tuple(each.decode() for each in outputs["class_names"][0])
            if name not in classes:
                raise ServingError(f"The model has no class {name!r}. It has: {', '.join(classes)}")
            if classes.index(name) == index:
                return outputs, version
        raise ServingError("The server's replicas differ in their classes. Ask for one version.")

    def _answers(
        self,
        ask: Callable[[Arrays], Answered],
        images: Iterable[ImageSource],
        on_error: OnError,
        prepare: Callable[[ImageSource], _Ready | InputError],
    ) -> Iterator[tuple[Image.Image, Row, int | None]]:
        def answer(batch: list[_Ready | InputError]) -> list[_Result]:
            answers = iter(_ask_or_split(ask, [each for each in batch if isinstance(each, _Ready)]))
            return [next(answers) if isinstance(each, _Ready) else each for each in batch]

        prepared = map_in_threads(prepare, images)
        requests = _batches(prepared, self.images_per_request, self.bytes_per_request)
        for results in map_in_threads(answer, requests, self.concurrency):
            for result in results:
                if not isinstance(result, InputError):
                    yield result
                elif on_error:
                    on_error(result)
                else:
                    raise result

    @abstractmethod
    def _call(self, signature: str, inputs: Arrays) -> Answered: ...


def _collect[Answer](stream: Callable[[OnError], Iterator[Answer]]) -> list[Answer]:
    results: list[Any] = []
    try:
        for answer in stream(results.append):
            results.append(answer)
        if failed := next((each for each in results if isinstance(each, InputError)), None):
            raise failed
    except InputError as error:
        error.results = results
        raise
    return results


def _prepare(
    source: ImageSource, *, as_pixels: bool = False, lazily: bool = False
) -> _Ready | InputError:
    try:
        if isinstance(source, str | os.PathLike):
            picture, name = read_picture(Path(source), lazily=lazily), f"{source}: "
        else:
            found = source() if callable(source) else source
            picture = decode_picture(found, lazily=lazily) if isinstance(found, bytes) else found
            name = ""
        return _Ready(picture.rgb, None if as_pixels else picture.encoded(), name)
    except InputError as error:
        return error


def _batches(
    images: Iterable[_Ready | InputError], most_images: int, most_bytes: int
) -> Iterator[list[_Ready | InputError]]:
    """Bounded in pixels too: a small file can hold a large image."""
    batch: list[_Ready | InputError] = []
    size = pixels = 0
    sides = None
    for each in images:
        if isinstance(each, _Ready):
            own_size, own_pixels = each.size, each.image.width * each.image.height
            is_full = size + own_size > most_bytes or pixels + own_pixels > PIXELS_PER_REQUEST
            differs = each.encoded is None and each.image.size != sides  # One tensor, one size.
            if batch and (is_full or differs):
                yield batch
                batch, size, pixels = [], 0, 0
            size, pixels, sides = size + own_size, pixels + own_pixels, each.image.size
        batch.append(each)
        if len(batch) == most_images:
            yield batch
            batch, size, pixels = [], 0, 0
    if batch:
        yield batch


def _ask_or_split(ask: Callable[[Arrays], Answered], batch: list[_Ready]) -> list[_Result]:
    """Halves a refused batch until the image at fault, or a size that is accepted, is found."""
    if not batch:
        return []
    try:
        outputs, version = ask(_inputs(batch))
    except Refused as error:
        if len(batch) == 1:
            return [_fault_of(batch[0], error)]
        half = len(batch) // 2
        return _ask_or_split(ask, batch[:half]) + _ask_or_split(ask, batch[half:])
    rows = ({name: values[n] for name, values in outputs.items()} for n in range(len(batch)))
    return [(each.image, row, version) for each, row in zip(batch, rows, strict=True)]


def _fault_of(refused: _Ready, error: Refused) -> InputError:
    """A PNG may have had only its checksums tested, and the model's words are obscure."""
    try:
        if refused.encoded:
            decode_picture(refused.encoded)
    except InputError as damage:
        return InputError(f"{refused.name}{damage}")
    return Refused(f"{refused.name}{error}")


def _inputs(batch: list[_Ready]) -> Arrays:
    if encoded := [each.encoded for each in batch if each.encoded is not None]:
        return {"image_bytes": strings(encoded)}
    return {"pixels": np.stack([np.asarray(each.image) for each in batch])}


def _with_class(inputs: Arrays, index: int) -> Arrays:
    return {**inputs, "class_index": np.full(len(inputs["image_bytes"]), index, np.int64)}
