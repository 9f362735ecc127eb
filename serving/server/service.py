"""TF Serving's Predict, GetModelMetadata and GetModelStatus, for gRPC and REST alike."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from grpc import StatusCode as Code
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataResponse
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from histoline.model.export.tensors import Arrays
from histoline.model.private_tensorflow import SignatureDef, types_pb2

LONGEST_ERROR = 1024


class Refusal(Exception):
    def __init__(self, message: str, code: Code = Code.INVALID_ARGUMENT) -> None:
        super().__init__(message[:LONGEST_ERROR])
        self.code = code


class Service(ABC):
    """Each method answers, or raises a Refusal."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.on_answer: Callable[[PredictRequest, ModelSpec, Arrays], None] | None = None

    def predict(self, request: PredictRequest) -> tuple[ModelSpec, Arrays]:
        spec, outputs = self._answer(request)
        if self.on_answer:
            self.on_answer(request, spec, outputs)
        return spec, outputs

    @abstractmethod
    def _answer(self, request: PredictRequest) -> tuple[ModelSpec, Arrays]: ...

    @abstractmethod
    def signature(self, spec: ModelSpec) -> SignatureDef: ...

    @abstractmethod
    def metadata(self, asked: ModelSpec) -> GetModelMetadataResponse: ...

    @abstractmethod
    def status(self, spec: ModelSpec) -> GetModelStatusResponse: ...

    def _check_name(self, spec: ModelSpec) -> None:
        if not spec.name:
            raise Refusal("Missing model name")
        if spec.name != self.name:
            raise Refusal(f"No model {spec.name!r}: this server has {self.name!r}", Code.NOT_FOUND)


def size_of(request: PredictRequest) -> int:
    """In bytes, once each short tensor is padded to its shape with its last value."""
    padding = (
        max(0, each.tensor_shape.dim[0].size - len(each.string_val)) * len(each.string_val[-1])
        for each in request.inputs.values()
        if each.string_val and each.tensor_shape.dim
    )
    pixels = (
        max(0, math.prod(side.size for side in each.tensor_shape.dim) - len(each.tensor_content))
        for each in request.inputs.values()
        if each.dtype == types_pb2.DT_UINT8
    )
    return request.ByteSize() + sum(padding) + sum(pixels)


def signature_in(signatures: Mapping[str, SignatureDef], spec: ModelSpec) -> SignatureDef:
    if (name := spec.signature_name or "serving_default") not in signatures:
        raise Refusal(f'Serving signature key "{name}" not found.', Code.FAILED_PRECONDITION)
    return signatures[name]
