"""Where a running server can be reached."""

import ipaddress
import socket
from collections.abc import Callable
from dataclasses import dataclass

from histoline.common.errors import InputError


@dataclass(frozen=True)
class Endpoint:
    server: str
    grpc_address: str
    rest_address: str | None
    is_running: Callable[[], bool]


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen on {address_of(host, port)}: {error.strerror}") from error
