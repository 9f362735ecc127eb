"""Which requests a server logs, and where."""

import os
from dataclasses import dataclass
from pathlib import Path

from tensorflow_serving.config.logging_config_pb2 import LoggingConfig

from histoline.common.errors import InputError
from histoline.common.locations import is_url

COLLECTOR = "tfrecord"


@dataclass(frozen=True)
class LogSettings:
    folder: Path
    prefix: str = "requests"  # Of the files' names.
    sampling_rate: float = 1
    with_images: bool = False
    most_bytes: int = 1_000_000_000  # In all the files with this prefix, whoever wrote them.

    def __post_init__(self) -> None:
        if not 0 < self.sampling_rate <= 1:
            raise InputError(
                f"The log's sampling rate must be over 0 and at most 1, not {self.sampling_rate:g}"
            )

    def describe(self) -> str:
        return (
            f"Requests: {100 * self.sampling_rate:g}% are logged in {self.folder}, "
            f"{'with' if self.with_images else 'without'} their images, up to "
            f"{self.most_bytes // 10**6:,} MB"
        )

    @classmethod
    def of(cls, config: LoggingConfig) -> "LogSettings":
        """From a model config's `logging_config`."""
        collector, sampling = config.log_collector_config, config.sampling_config
        if collector.type not in ("", COLLECTOR):
            raise InputError(f"The log collector's type is {COLLECTOR!r}, not {collector.type!r}")
        if sampling.attributes or config.HasField("custom_logging_config"):
            raise InputError("A logging_config's attributes and custom_logging_config do nothing")
        if not collector.filename_prefix:
            raise InputError("The logging_config needs a filename_prefix, such as /logs/requests")
        folder, prefix = os.path.split(collector.filename_prefix)
        return cls(log_folder(folder or "."), prefix or cls.prefix, sampling.sampling_rate)


def log_folder(name: str) -> Path:
    if not name:
        raise InputError("The request logs' folder needs a name")
    if is_url(name):
        raise InputError(f"Request logs are kept on a disk or a mounted volume, not at {name}")
    return Path(name)
