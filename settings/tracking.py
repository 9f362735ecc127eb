"""The settings that say where a run is recorded, besides its workspace."""

import re
from typing import Annotated

from pydantic import AfterValidator

from histoline.settings.base import CredentialsError, Settings


def _address(url: str) -> str:
    if re.search("[@?]", url):
        raise CredentialsError(
            "tracking.mlflow is stored with each run, so it takes no credentials and no query. Set "
            "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN."
        )
    if not re.fullmatch(r"https?://[^\s/#]+(/[^\s#]*)?", url):
        raise ValueError("give the server's URL, such as http://127.0.0.1:5000")
    return url.rstrip("/")


class TrackingSettings(Settings):
    mlflow: Annotated[str, AfterValidator(_address)] | None = None
    """The URL of an MLflow server. If unset, `MLFLOW_TRACKING_URI`."""
    report: bool = True
    """Whether the report goes there too. It shows test images, with their files' names."""
