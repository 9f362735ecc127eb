"""The local server's gRPC methods."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import CancelledError

import grpc
from grpc import StatusCode as Code
from tensorflow_serving.apis import get_model_metadata_pb2 as metadata_pb2
from tensorflow_serving.apis import get_model_status_pb2 as status_pb2
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceServicer
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceServicer

from histoline.model.export.tensors import to_tensor
from histoline.serving.server.service import Refusal, Service, size_of
from histoline.serving.server.work_queue import WorkQueue


class GrpcApi(PredictionServiceServicer, ModelServiceServicer):
    def __init__(self, service: Service, queue: WorkQueue) -> None:
        self._service, self._queue = service, queue

    def Predict(self, request: PredictRequest, context: grpc.ServicerContext) -> PredictResponse:
        with _answering(context):
            job = self._queue.submit(
                lambda: self._service.predict(request), size_of(request), "GRPC"
            )
            # A request whose client has gone, or whose deadline has passed, leaves the queue.
            if not context.add_callback(job.cancel):
                job.cancel()
            spec, outputs = job.result()
        tensors = {name: to_tensor(values) for name, values in outputs.items()}
        return PredictResponse(model_spec=spec, outputs=tensors)

    def GetModelMetadata(
        self, request: metadata_pb2.GetModelMetadataRequest, context: grpc.ServicerContext
    ) -> metadata_pb2.GetModelMetadataResponse:
        with _answering(context):
            if set(request.metadata_field) != {"signature_def"}:
                raise Refusal('metadata_field must be ["signature_def"]')
            return self._service.metadata(request.model_spec)

    def GetModelStatus(
        self, request: status_pb2.GetModelStatusRequest, context: grpc.ServicerContext
    ) -> status_pb2.GetModelStatusResponse:
        with _answering(context):
            return self._service.status(request.model_spec)


@contextlib.contextmanager
def _answering(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        context.abort(refusal.code, str(refusal))
    except CancelledError:
        context.abort(Code.CANCELLED, "Cancelled while it was waiting")
