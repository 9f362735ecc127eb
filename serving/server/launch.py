"""Chooses between TF Serving and the local server."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import replace

from histoline.serving.endpoint import Endpoint, listen
from histoline.serving.monitoring.log_settings import LogSettings
from histoline.serving.server.setup import Setup
from histoline.serving.server.tf_serving import BINARY, tf_serving


def start_server(
    setup: Setup, logs: LogSettings | None = None
) -> contextlib.AbstractContextManager[Endpoint]:
    if shutil.which(BINARY):
        return _relayed(setup, logs) if logs else tf_serving(setup)
    for port in filter(None, [setup.port, setup.rest_port]):
        listen(setup.host, port).close()  # Says why a port cannot be had, before TensorFlow loads.
    from histoline.serving.server.local import local_server

    return local_server(setup, logs)


@contextlib.contextmanager
def _relayed(setup: Setup, logs: LogSettings) -> Iterator[Endpoint]:
    from histoline.serving.server.relay import relay

    ports = setup.host, setup.port, setup.rest_port
    with (
        tf_serving(replace(setup, host="127.0.0.1", port=0, rest_port=None)) as behind,
        relay(behind.grpc_address, setup.name, ports, logs) as front,
    ):
        server = f"{behind.server}, through Histoline's relay"
        yield replace(front, server=server, is_running=behind.is_running)
