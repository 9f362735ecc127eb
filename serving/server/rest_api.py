"""The local server's REST routes, which are TF Serving's."""

import asyncio
import re
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from grpc import StatusCode as Code
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect
from tensorflow_serving.apis.model_pb2 import ModelSpec

from histoline.serving.server.rest_json import predict_json
from histoline.serving.server.service import Refusal, Service
from histoline.serving.server.work_queue import MOST_BYTES, WorkQueue

MODEL = (
    r"/v1/models/(?P<name>[^/:]+)(/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
)
HTTP_STATUS = {Code.NOT_FOUND: 404, Code.UNAVAILABLE: 503, Code.RESOURCE_EXHAUSTED: 413}
HTTP_STATUS |= {Code.DEADLINE_EXCEEDED: 504, Code.INTERNAL: 500, Code.UNKNOWN: 500}
MAX_BODY_BYTES = 256_000_000


def rest_app(service: Service, queue: WorkQueue) -> FastAPI:
    app = FastAPI(openapi_url=None)
    bodies = _Bodies()

    @app.exception_handler(Refusal)
    def refused(_: Request, refusal: Refusal) -> Response:
        return JSONResponse({"error": str(refusal)}, HTTP_STATUS.get(refusal.code, 400))

    @app.get("/monitoring/prometheus/metrics")
    def metrics() -> Response:
        return Response(generate_latest(queue.metrics), media_type=CONTENT_TYPE_LATEST)

    @app.get("/v1/{path:path}")
    def describe(path: str) -> Any:
        spec, is_metadata = _parse(path, "(?P<ending>/metadata)?")
        if not is_metadata:
            return _as_json(service.status(spec))
        answer = _as_json(service.metadata(spec))
        del answer["metadata"]["signature_def"]["@type"]
        return answer

    @app.post("/v1/{path:path}")
    async def predict(path: str, request: Request) -> Response:
        spec, _ = _parse(path, "(?P<ending>:predict)")
        body = await bodies.read(request)
        job = queue.submit(lambda: predict_json(service, spec, body), len(body), "REST")
        return Response(await asyncio.wrap_future(job), media_type="application/json")

    return app


def _parse(path: str, ending: str) -> tuple[ModelSpec, bool]:
    if not (match := re.fullmatch(MODEL + ending, f"/v1/{path}", re.IGNORECASE)):
        raise Refusal(f"Malformed request: /v1/{path}")
    version = {"value": int(match["version"])} if match["version"] else None
    spec = ModelSpec(name=match["name"], version=version, version_label=match["label"])
    return spec, bool(match["ending"])


class _Bodies:
    """Bounds what is being received, which the queue does not yet count. Used on one thread."""

    def __init__(self) -> None:
        self._total = 0

    async def read(self, request: Request) -> bytes:
        body, stated = bytearray(), int(request.headers.get("content-length", 0))
        try:
            async for chunk in request.stream():
                body += chunk
                self._total += len(chunk)
                if max(stated, len(body)) > MAX_BODY_BYTES:
                    limit = MAX_BODY_BYTES // 10**6
                    raise Refusal(f"The body is over {limit} MB", Code.RESOURCE_EXHAUSTED)
                if self._total > MOST_BYTES:
                    raise Refusal("The server's queue is full", Code.UNAVAILABLE)
        except ClientDisconnect as error:
            raise Refusal("The body was cut off") from error
        finally:
            self._total -= len(body)
        return bytes(body)


def _as_json(message: Message) -> dict[str, Any]:
    return MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
