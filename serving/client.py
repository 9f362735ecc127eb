"""The Python client: the same calls for a gRPC server and for a SavedModel on disk."""

import os
import re
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import grpc
import tenacity
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from histoline.common.errors import InputError
from histoline.model.answers import Explanation, Prediction
from histoline.model.export.info import DEFAULT_MODEL_NAME, ModelInfo
from histoline.model.export.tensors import (
    MESSAGE_LIMITS,
    Arrays,
    predict_request,
    to_arrays,
)
from histoline.model.predictor import (
    BYTES_PER_REQUEST,
    Answered,
    MissingSignature,
    Predictor,
    ServingError,
    refusal,
)
from histoline.serving.endpoint import is_loopback
from histoline.serving.versions import find_saved_model

__all__ = [
    "Client",
    "Explanation",
    "InputError",
    "LocalModel",
    "MissingSignature",
    "Prediction",
    "Predictor",
    "ServingError",
    "Tls",
]

Code = grpc.StatusCode
FIRST_WAIT, LONGEST_WAIT = 0.25, 8
# gRPC's own pause before it reconnects would outlast the first retries.
RECONNECT = [("grpc.initial_reconnect_backoff_ms", 200), ("grpc.max_reconnect_backoff_ms", 2000)]


@dataclass(frozen=True)
class Tls:
    """PEM files. Without `ca`, gRPC's own roots are trusted. The other two identify the client."""

    ca: str | os.PathLike[str] | None = None
    certificate: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        if bool(self.certificate) != bool(self.key):
            raise InputError("A client certificate and its key go together")
        try:
            files = self.ca, self.key, self.certificate
            return grpc.ssl_channel_credentials(
                *(Path(f).read_bytes() if f else None for f in files)
            )
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from error


class Client(Predictor):
    """Asks TF Serving, or Histoline's local server, at `host:port`."""

    def __init__(
        self,
        address: str,
        model_name: str = DEFAULT_MODEL_NAME,
        timeout: float = 120,
        *,
        version: int | str | None = None,
        retries: int = 5,
        concurrency: int = 2,
        bytes_per_request: int = BYTES_PER_REQUEST,
        tls: Tls | None = None,
        token: str | None = None,
    ) -> None:
        """`timeout` is for a request with its retries. `version` is a number or a label."""
        if token and not (tls or is_loopback(address.rpartition(":")[0])):
            raise InputError("A token is sent only over TLS, or to this machine")
        if token and not (token.isascii() and token.isprintable()):
            raise InputError("The token holds a line break, or a character that is not ASCII")
        self._address, self._model_name, self._version = address, model_name, version
        self._timeout, self._retries = timeout, retries
        self.concurrency, self.bytes_per_request = concurrency, bytes_per_request
        self._turns = threading.BoundedSemaphore(concurrency)  # Shared by all calling threads.
        self._metadata = [("authorization", f"Bearer {token}")] if token else []
        options = [*MESSAGE_LIMITS, *RECONNECT]
        self._channel = (
            grpc.secure_channel(address, tls.credentials(), options)
            if tls
            else grpc.insecure_channel(address, options)
        )
        self._stub = PredictionServiceStub(self._channel)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, signature: str, inputs: Arrays) -> Answered:
        request = predict_request(self._model_name, signature, inputs)
        if isinstance(self._version, str):
            request.model_spec.version_label = self._version
        elif self._version is not None:
            request.model_spec.version.value = self._version
        try:
            with self._turns:
                response = self._send(request)
        except grpc.RpcError as error:
            raise self._explained(error, signature) from error
        return to_arrays(response.outputs), response.model_spec.version.value

    def _send(self, request: PredictRequest) -> PredictResponse:
        deadline = time.monotonic() + self._timeout
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=tenacity.wait_exponential_jitter(FIRST_WAIT, LONGEST_WAIT, jitter=FIRST_WAIT),
            stop=tenacity.stop_after_attempt(1 + self._retries)
            | tenacity.stop_before_delay(self._timeout),
            reraise=True,
        )
        return retrying(
            lambda: self._stub.Predict(request, deadline - time.monotonic(), self._metadata)
        )

    def _explained(self, error: grpc.RpcError, signature: str) -> ServingError:
        code, details = error.code(), error.details() or ""
        if code == Code.FAILED_PRECONDITION and "not found" in details:
            return MissingSignature(signature)
        if code == Code.UNAVAILABLE and "queue" not in details:
            return ServingError(f"No server answers at {self._address} ({details})")
        is_content = code == Code.INVALID_ARGUMENT and "version label" not in details
        kind = refusal if is_content or _is_too_large(error) else ServingError
        return kind(f"{self._address} answered {code.name}: {details}")


def _may_pass(error: BaseException) -> bool:
    """A server that is restarting, or whose queue is full."""
    if not isinstance(error, grpc.RpcError) or _is_too_large(error):
        return False
    return error.code() in (Code.UNAVAILABLE, Code.RESOURCE_EXHAUSTED)


def _is_too_large(error: grpc.RpcError) -> bool:
    """For a message limit, or for the server's memory."""
    is_about_size = re.search("larger than max|OOM", error.details() or "")
    return error.code() == Code.RESOURCE_EXHAUSTED and bool(is_about_size)


class LocalModel(Predictor):
    """Runs a SavedModel, or the one that a workspace serves, in this process."""

    def __init__(self, folder: str | os.PathLike[str], model_name: str | None = None) -> None:
        from histoline.model.hardware import has_gpu, per_call  # Late, for `spare_tensorflow`.
        from histoline.serving.session import ModelSession

        path = find_saved_model(folder, model_name)
        self.session = ModelSession(path)
        self._version = int(path.name) if path.name.isdecimal() else None
        # A call runs two batches at once, but not those that read variables, as a transformer's do.
        self.concurrency = 2 if self.session.has_variables and not has_gpu() else 1
        self.images_per_request = per_call(self.images_per_request)
        self.bytes_per_request = per_call(self.bytes_per_request)

    def __reduce__(self) -> tuple[object, ...]:
        """A worker loads the model itself, once."""
        from histoline.serving.held import held_model

        return held_model, (self.session.path.absolute(),)

    def identify(self) -> tuple[ModelInfo, int | None]:
        return self.session.info, self._version

    def _call(self, signature: str, inputs: Arrays) -> Answered:
        from histoline.model.private_runtime import errors
        from histoline.serving.session import cause_of

        if signature not in self.session.signatures:
            raise MissingSignature(signature)
        try:
            return self.session.call(signature, inputs), self._version
        except errors.InvalidArgumentError as error:
            raise refusal(cause_of(error)) from error
