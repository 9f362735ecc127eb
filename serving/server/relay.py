"""Stands in front of TF Serving and logs its answers, which the stock binary cannot do.

REST is put into gRPC here, because TF Serving's JSON does not say which version answered.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import grpc
from tensorflow_serving.apis import get_model_metadata_pb2 as metadata_pb2
from tensorflow_serving.apis.get_model_status_pb2 import (
    GetModelStatusRequest,
    GetModelStatusResponse,
)
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from histoline.model.export.tensors import MESSAGE_LIMITS, Arrays, to_arrays
from histoline.model.private_tensorflow import SignatureDef
from histoline.serving.client import RECONNECT
from histoline.serving.endpoint import Endpoint
from histoline.serving.monitoring.log_settings import LogSettings
from histoline.serving.server.listening import Ports, listening
from histoline.serving.server.service import Refusal, Service, signature_in
from histoline.serving.server.work_queue import MOST_REQUESTS, WorkQueue

TIMEOUT_SECONDS = 120
# A gRPC connection stays on one pod. Renewing it lets new replicas share the load.
RENEWING = [("grpc.max_connection_age_ms", 60_000)]


@contextlib.contextmanager
def relay(server: str, name: str, ports: Ports, logs: LogSettings) -> Iterator[Endpoint]:
    """The server need not be up yet: until it is, requests are refused as UNAVAILABLE."""
    with grpc.insecure_channel(server, [*MESSAGE_LIMITS, *RECONNECT]) as channel:
        # None waits here, so that the server's own queue and batching see them all.
        queue = WorkQueue(name, workers=MOST_REQUESTS)
        with listening(_Remote(name, channel), queue, ports, logs, RENEWING) as addresses:
            yield Endpoint(f"{server}, through Histoline's relay", *addresses, lambda: True)


class _Remote(Service):
    def __init__(self, name: str, channel: grpc.Channel) -> None:
        super().__init__(name)
        self._predictions, self._models = PredictionServiceStub(channel), ModelServiceStub(channel)

    def _answer(self, request: PredictRequest) -> tuple[ModelSpec, Arrays]:
        response = self._ask(self._predictions.Predict, request)
        # A copy, since a part of the message would keep all of it in the log's queue.
        spec = ModelSpec.FromString(response.model_spec.SerializeToString())
        return spec, to_arrays(response.outputs)

    def signature(self, spec: ModelSpec) -> SignatureDef:
        packed = self.metadata(spec).metadata["signature_def"].value
        return signature_in(metadata_pb2.SignatureDefMap.FromString(packed).signature_def, spec)

    def metadata(self, asked: ModelSpec) -> metadata_pb2.GetModelMetadataResponse:
        request = metadata_pb2.GetModelMetadataRequest(
            model_spec=asked, metadata_field=["signature_def"]
        )
        return self._ask(self._predictions.GetModelMetadata, request)

    def status(self, spec: ModelSpec) -> GetModelStatusResponse:
        return self._ask(self._models.GetModelStatus, GetModelStatusRequest(model_spec=spec))

    def _ask(self, method: Callable[..., Any], request: Any) -> Any:
        self._check_name(request.model_spec)
        try:
            return method(request, TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            raise Refusal(error.details() or "", error.code()) from error
