"""The settings that say where a run is recorded, besides its workspace."""

from histoline.settings.base import Settings


class TrackingSettings(Settings):
    mlflow: str | None = None
    """The URL of an MLflow server. If unset, `MLFLOW_TRACKING_URI`."""
