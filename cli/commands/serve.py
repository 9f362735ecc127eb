"""`histoline serve` and `histoline relay`."""

import contextlib
import logging
import re
import time
from dataclasses import dataclass, replace
from pathlib import Path

from tensorflow_serving.config.model_server_config_pb2 import ModelConfig

from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.model.export.info import DEFAULT_MODEL_NAME
from histoline.serving.endpoint import Endpoint, is_loopback, listen
from histoline.serving.monitoring.log_settings import LogSettings, log_folder
from histoline.serving.places import resolved
from histoline.serving.server.launch import start_server
from histoline.serving.server.mirror import mirrored
from histoline.serving.server.setup import Setup, read_model_config
from histoline.serving.versions import find_base, require_served

USUAL_REST_PORT, RELAY_REST_PORT = 8501, 8511
NO_REST = "off; TF Serving has it only with --host 0.0.0.0"


@dataclass(frozen=True)
class LogOptions:
    folder: str | None
    rate: float | None
    with_images: bool
    megabytes: int | None

    def settings(self, config: ModelConfig) -> LogSettings | None:
        if config.logging_config.sampling_config.sampling_rate:
            if self.folder is not None or self.rate is not None:
                raise InputError("--log-requests and --log-rate cannot go with a logging_config")
            found = LogSettings.of(config.logging_config)
        elif self.folder is not None:
            rate = 1 if self.rate is None else self.rate
            found = LogSettings(log_folder(self.folder), sampling_rate=rate)
        elif self.rate is not None or self.with_images or self.megabytes:
            raise InputError(
                "--log-rate, --log-images and --log-limit do nothing without --log-requests DIR"
            )
        else:
            return None
        most_bytes = self.megabytes * 10**6 if self.megabytes else found.most_bytes
        return replace(found, with_images=self.with_images, most_bytes=most_bytes)


def serve_until_stopped(
    folder: Path,
    name: str | None,
    host: str,
    port: int,
    rest_port: int | None,
    model_config: Path | None,
    log_options: LogOptions,
    display: Display,
) -> None:
    base = find_base(folder, name)
    require_served(base)
    rest_port = _rest_port(rest_port, USUAL_REST_PORT, host, port)
    setup = Setup(Path(), name or resolved(base).name, host, port, rest_port)
    if model_config:
        setup = replace(setup, versions=read_model_config(model_config, setup.name))
    logs = log_options.settings(setup.versions)
    _show_warnings(display)
    with contextlib.ExitStack() as stack:
        with display.step("Loading the model"):
            setup = stack.enter_context(mirrored(base, setup))
            endpoint = stack.enter_context(start_server(setup, logs))
        _stay(endpoint, setup.name, "off" if rest_port is None else NO_REST, logs, display)
    display.say("Stopped.")


def relay_until_stopped(
    server: str,
    name: str | None,
    host: str,
    port: int,
    rest_port: int | None,
    log_options: LogOptions,
    display: Display,
) -> None:
    from histoline.serving.server.relay import relay

    if not (address := re.fullmatch(r"([^/\s]+):(\d+)", server)):
        raise InputError(f"The relay takes HOST:PORT, such as 127.0.0.1:8500, not {server!r}")
    if int(address[2]) == port and (is_loopback(address[1]) or address[1] == host):
        raise InputError(f"The relay would be its own server at {server}. Give it another --port.")
    name, logs = name or DEFAULT_MODEL_NAME, log_options.settings(ModelConfig())
    assert logs
    ports = host, port, _rest_port(rest_port, RELAY_REST_PORT, host, port)
    _show_warnings(display)
    with relay(server, name, ports, logs) as endpoint:
        _stay(endpoint, name, "off", logs, display)
    display.say("Stopped.")


def _show_warnings(display: Display) -> None:
    display.log_to()
    logging.getLogger("histoline.server").addHandler(logging.StreamHandler(display.out.file))


def _stay(
    endpoint: Endpoint, name: str, no_rest: str, logs: LogSettings | None, display: Display
) -> None:
    with contextlib.suppress(KeyboardInterrupt):
        display.say(f"Serving {name!r} over gRPC at {endpoint.grpc_address}", "bold green")
        display.say(f"REST: {endpoint.rest_address or no_rest}\nServer: {endpoint.server}")
        if logs:
            display.say(logs.describe(), "yellow" if logs.with_images else None)
        display.say(f"Log: {display.log}\nCtrl-C stops it.")
        while endpoint.is_running():
            time.sleep(0.1)
        raise RuntimeError(f"{endpoint.server} stopped")


def _rest_port(asked: int | None, usual: int, host: str, grpc_port: int) -> int | None:
    """Unasked, the usual one if it can be had: a second server needs only its own --port."""
    if asked is not None:
        return asked or None
    if grpc_port in (0, usual):
        return 0
    try:
        listen(host, usual).close()
    except InputError:
        return 0
    return usual
