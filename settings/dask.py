"""The settings that spread the work on each image over a Dask cluster."""

from histoline.settings.base import Settings


class DaskSettings(Settings):
    scheduler: str | None = None
    """The scheduler's address, such as `tcp://dask-scheduler:8786`."""
