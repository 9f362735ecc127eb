"""The settings that spread the work on each image over a Dask cluster."""

import re
from typing import Annotated

from pydantic import AfterValidator

from histoline.settings.base import Settings


def _address(address: str) -> str:
    found = re.fullmatch(r"((?:tcp|tls)://)?([\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", address)
    if not found or not 0 < int(found[3]) < 2**16:
        raise ValueError("give tcp://HOST:PORT, or tls://HOST:PORT")
    return address


class DaskSettings(Settings):
    scheduler: Annotated[str, AfterValidator(_address)] | None = None
    """The scheduler's address, such as `tcp://dask-scheduler:8786`."""
