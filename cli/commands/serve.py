"""`histoline serve`."""

import contextlib
import logging
import time
from dataclasses import replace
from pathlib import Path

from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.serving.endpoint import listen
from histoline.serving.server.launch import start_server
from histoline.serving.server.setup import Setup, read_model_config
from histoline.serving.versions import find_base, require_served

USUAL_REST_PORT = 8501
NO_REST = "off; TF Serving has it only with --host 0.0.0.0"


def serve_until_stopped(
    folder: Path,
    name: str | None,
    host: str,
    port: int,
    rest_port: int | None,
    model_config: Path | None,
    display: Display,
) -> None:
    base = find_base(folder, name)
    require_served(base)
    rest_port = _free_rest_port(host, port) if rest_port is None else rest_port or None
    setup = Setup(base, name or base.resolve().name, host, port, rest_port)
    if model_config:
        setup = replace(setup, versions=read_model_config(model_config, setup.name))
    display.log_to()
    logging.getLogger("histoline.server").addHandler(logging.StreamHandler(display.out.file))
    with contextlib.ExitStack() as stack:
        with display.step("Loading the model"):
            endpoint = stack.enter_context(start_server(setup))
        with contextlib.suppress(KeyboardInterrupt):
            display.say(
                f"Serving {setup.name!r} over gRPC at {endpoint.grpc_address}", "bold green"
            )
            rest = endpoint.rest_address or ("off" if rest_port is None else NO_REST)
            display.say(
                f"REST: {rest}\nServer: {endpoint.server}\nLog: {display.log}\nCtrl-C stops it."
            )
            while endpoint.is_running():
                time.sleep(0.1)
            raise RuntimeError(f"{endpoint.server} stopped")
    display.say("Stopped.")


def _free_rest_port(host: str, grpc_port: int) -> int:
    """The usual one if it can be had: a second server needs only its own --port."""
    if grpc_port in (0, USUAL_REST_PORT):
        return 0
    try:
        listen(host, USUAL_REST_PORT).close()
    except InputError:
        return 0
    return USUAL_REST_PORT
