"""Starts `tensorflow_model_server`, reachable only where the user asked.

TF Serving opens its ports on every interface, and has no flag to stop that. So for any host but
0.0.0.0 it listens on a Unix socket, which is relayed to the host's port, and REST stays off.
"""

import contextlib
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import grpc

from histoline.common.errors import InputError
from histoline.serving.endpoint import Endpoint, address_of, listen
from histoline.serving.server.setup import Setup, candidates, most_loaded
from histoline.serving.versions import damage_of

BINARY = "tensorflow_model_server"
EVERY_INTERFACE = "0.0.0.0"


@contextlib.contextmanager
def tf_serving(setup: Setup) -> Iterator[Endpoint]:
    _check_versions(setup)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        private, models, monitoring = (folder / n for n in ("grpc.sock", "models", "monitoring"))
        models.write_text(setup.model_config())
        monitoring.write_text("prometheus_config { enable: true }")
        listener = stack.enter_context(listen(setup.host, setup.port))
        host, port, rest_port = setup.host, listener.getsockname()[1], 0
        if is_open := host == EVERY_INTERFACE:
            if setup.rest_port is not None:
                with listen(host, setup.rest_port) as rest_listener:
                    rest_port = rest_listener.getsockname()[1]
            listener.close()
        command = [
            BINARY,
            f"--model_config_file={models}",
            # At start-up it reads the labels before it has loaded any version.
            "--allow_version_labels_for_unavailable_models=true",
            f"--monitoring_config_file={monitoring}",
            "--enable_grpc_healthcheck_service=true",
            f"--grpc_socket_path={private}",
            f"--port={port if is_open else 0}",
            f"--rest_api_port={rest_port}",
        ]
        process = stack.enter_context(subprocess.Popen(command))
        stack.callback(process.terminate)
        _wait_until_ready(process, private)
        if not is_open:
            threading.Thread(target=_relay, args=(listener, private), daemon=True).start()
            stack.callback(listener.shutdown, socket.SHUT_RDWR)
        rest = address_of(host, rest_port) if rest_port else None
        yield Endpoint("TF Serving", address_of(host, port), rest, lambda: process.poll() is None)


def _check_versions(setup: Setup) -> None:
    """TF Serving knows nothing of the checksums, and would answer from a damaged graph."""
    loaded = candidates(setup.base, setup.versions)[: most_loaded(setup.versions)]
    if found := list(filter(None, map(damage_of, loaded))):
        raise InputError.listing(
            "TF Serving would load a damaged version. Move it away, or push a whole one with "
            "`histoline run`.",
            found,
        )


def _wait_until_ready(process: subprocess.Popen[bytes], private: Path) -> None:
    """TF Serving opens its socket only once the model is loaded."""
    while not private.exists():
        if process.poll() is not None:
            raise InputError(f"{BINARY} stopped with status {process.returncode}")
        time.sleep(0.1)
    with grpc.insecure_channel(f"unix:{private}") as channel:
        grpc.channel_ready_future(channel).result(timeout=30)


def _relay(listener: socket.socket, private: Path) -> None:
    with contextlib.suppress(OSError):  # The listener is shut down when serving ends.
        while True:
            client, _ = listener.accept()
            threading.Thread(target=_connect, args=(client, private), daemon=True).start()


def _connect(client: socket.socket, private: Path) -> None:
    with contextlib.suppress(OSError), client, socket.socket(socket.AF_UNIX) as server:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server.connect(str(private))
        answers = threading.Thread(target=_copy, args=(server, client), daemon=True)
        answers.start()
        _copy(client, server)
        answers.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while chunk := source.recv(1 << 20):
            target.sendall(chunk)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
