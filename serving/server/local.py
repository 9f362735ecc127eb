"""A small server that stands in for TF Serving where that is not installed."""

import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
import uvicorn
from grpc_health.v1 import health, health_pb2_grpc
from tensorflow_serving.apis import model_service_pb2_grpc, prediction_service_pb2_grpc

from histoline.common.errors import InputError
from histoline.common.memory import release_memory
from histoline.model.export.tensors import MESSAGE_LIMITS
from histoline.serving.endpoint import Endpoint, address_of, listen
from histoline.serving.server.grpc_api import GrpcApi
from histoline.serving.server.rest_api import rest_app
from histoline.serving.server.service import Service
from histoline.serving.server.setup import Setup
from histoline.serving.server.version_manager import VersionManager, logger
from histoline.serving.server.work_queue import MOST_REQUESTS, WorkQueue

POLL_SECONDS = 1
DRAIN_SECONDS = 20
# More than the queue holds, so that a refusal or a health check need not wait for a thread.
HANDLERS = 2 * MOST_REQUESTS
MOST_CONNECTIONS = 1000


@contextlib.contextmanager
def local_server(setup: Setup) -> Iterator[Endpoint]:
    """Serve until the block ends, and then finish the requests that were accepted."""
    versions = VersionManager(setup.base, setup.versions)
    versions.refresh()
    if not versions.loaded:
        raise InputError(f"No version in {setup.base} that is asked for can be loaded")
    for label, number in setup.versions.version_labels.items():
        if number not in versions.loaded:
            raise InputError(f"The label {label!r} names version {number}, which is not loaded")
    service, queue = Service(setup.name, versions), WorkQueue(setup.name)
    stopping = threading.Event()
    poller = threading.Thread(target=_poll, args=(versions, stopping), daemon=True)
    with contextlib.ExitStack() as stack:
        stack.callback(queue.close)
        rest = None
        if setup.rest_port is not None:
            rest = stack.enter_context(_rest(service, queue, setup.host, setup.rest_port, stopping))
        address = stack.enter_context(_grpc(service, queue, setup.host, setup.port))
        stack.callback(stopping.set)
        poller.start()
        yield Endpoint("Histoline's local server", address, rest, poller.is_alive)
    poller.join()


@contextlib.contextmanager
def _grpc(service: Service, queue: WorkQueue, host: str, port: int) -> Iterator[str]:
    server = grpc.server(
        ThreadPoolExecutor(HANDLERS),
        # By default gRPC shares a port that is in use, and two models would answer by turns.
        options=[*MESSAGE_LIMITS, ("grpc.so_reuseport", 0)],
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


@contextlib.contextmanager
def _rest(
    service: Service, queue: WorkQueue, host: str, port: int, stopping: threading.Event
) -> Iterator[str]:
    """It stops taking requests at `stopping`, so that it drains at the same time as gRPC."""
    config = uvicorn.Config(
        rest_app(service, queue),
        access_log=False,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    server = uvicorn.Server(config)

    def stop_when_told() -> None:
        stopping.wait()
        server.should_exit = True

    with listen(host, port) as listener, ThreadPoolExecutor(2) as threads:
        address = address_of(host, listener.getsockname()[1])
        threads.submit(server.run, [listener])
        threads.submit(stop_when_told)
        try:
            yield address
        finally:
            stopping.set()


def _poll(versions: VersionManager, stopping: threading.Event) -> None:
    # An old version is freed only after its last request, so memory is released for a while.
    releases_due = 0
    while not stopping.wait(POLL_SECONDS):
        try:
            releases_due = 5 if versions.refresh() else releases_due
        except OSError as error:  # A folder that changed while it was being listed.
            logger.warning("Could not look for new versions: %s", error)
        if releases_due:
            releases_due -= 1
            release_memory()
