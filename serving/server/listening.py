"""Opens a service's gRPC and REST ports, with its queue and its request log."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from tensorflow_serving.apis import model_service_pb2_grpc, prediction_service_pb2_grpc

from histoline.common.errors import InputError
from histoline.model.export.tensors import MESSAGE_LIMITS
from histoline.serving.endpoint import address_of, listen
from histoline.serving.monitoring.log_settings import LogSettings
from histoline.serving.server.grpc_api import GrpcApi
from histoline.serving.server.http_thread import DRAIN_SECONDS, MOST_CONNECTIONS, http_thread
from histoline.serving.server.rest_api import rest_app
from histoline.serving.server.service import Service
from histoline.serving.server.work_queue import MOST_REQUESTS, WorkQueue

# More than the queue holds, so that a refusal or a health check need not wait for a thread.
HANDLERS = 2 * MOST_REQUESTS

type Ports = tuple[str, int, int | None]  # The host, gRPC's port, and REST's if it is on.
type GrpcOptions = Sequence[tuple[str, int]]


@contextlib.contextmanager
def listening(
    service: Service,
    queue: WorkQueue,
    ports: Ports,
    logs: LogSettings | None,
    options: GrpcOptions = (),
) -> Iterator[tuple[str, str | None]]:
    """The two addresses. When the block ends, it finishes the requests that were accepted."""
    (host, port, rest_port), rest, stopping = ports, None, threading.Event()
    with contextlib.ExitStack() as stack:
        if logs:
            from histoline.serving.monitoring.request_log import RequestLog

            log = stack.enter_context(contextlib.closing(RequestLog(logs, queue.metrics)))
            service.on_answer = log.offer
        stack.callback(queue.close)
        if rest_port is not None:
            listener = stack.enter_context(listen(host, rest_port))
            rest = address_of(host, listener.getsockname()[1])
            stack.enter_context(http_thread(rest_app(service, queue), listener, stopping))
        address = stack.enter_context(_grpc(service, queue, host, port, options))
        stack.callback(stopping.set)  # So that REST drains at the same time as gRPC.
        yield address, rest


@contextlib.contextmanager
def _grpc(
    service: Service, queue: WorkQueue, host: str, port: int, options: GrpcOptions
) -> Iterator[str]:
    server = grpc.server(
        ThreadPoolExecutor(HANDLERS),
        # By default gRPC shares a port that is in use, and two models would answer by turns.
        options=[*MESSAGE_LIMITS, *options, ("grpc.so_reuseport", 0)],
        maximum_concurrent_rpcs=MOST_CONNECTIONS,
    )
    api, checks = GrpcApi(service, queue), health.HealthServicer()
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(api, server)
    model_service_pb2_grpc.add_ModelServiceServicer_to_server(api, server)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    try:
        port = server.add_insecure_port(address_of(host, port))
    except RuntimeError as error:
        raise InputError(f"Cannot listen on {address_of(host, port)}") from error
    server.start()
    try:
        yield address_of(host, port)
    finally:
        checks.enter_graceful_shutdown()
        server.stop(DRAIN_SECONDS).wait()
