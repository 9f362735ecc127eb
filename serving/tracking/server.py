"""Which MLflow server is meant, with its credentials kept apart from its address."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

URI_VARIABLE = "MLFLOW_TRACKING_URI"
URI = re.compile(r"(?P<scheme>[^/]*://)?(?:(?P<login>.*)@)?(?P<place>[^?#]*)(?P<query>.*)", re.S)
SECRET_VARIABLES = "MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN"
SILENCE_SECONDS = 10
TIMEOUT_VARIABLE = "MLFLOW_HTTP_REQUEST_TIMEOUT"
# MLflow's own would wait for minutes. What is missed, the next run sends.
IMPATIENT = {TIMEOUT_VARIABLE: str(SILENCE_SECONDS), "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
FIXED = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ENABLE_ASYNC_LOGGING": "false"}


@dataclass(frozen=True)
class Server:
    uri: str = field(repr=False)

    @classmethod
    def chosen(cls, address: str | None) -> "Server | None":
        """The variable counts where there is no `address`, or for the credentials of the same."""
        ambient = cls(uri) if (uri := os.environ.get(URI_VARIABLE, "").strip()) else None
        if address is None or (ambient and ambient.address == cls(address).address):
            return ambient
        return cls(address)

    @property
    def address(self) -> str:
        """All of it that may be stored or shown."""
        return f"{self._part('scheme')}{self._part('place')}".rstrip("/")

    @property
    def is_web(self) -> bool:
        return self._part("scheme") in ("http://", "https://")

    def environment(self) -> dict[str, str]:
        given = {URI_VARIABLE: self.address if self.is_web else self.uri}
        if self.is_web and (login := self._part("login")):
            user, _, password = map(unquote, login.partition(":"))
            given |= {"MLFLOW_TRACKING_USERNAME": user, "MLFLOW_TRACKING_PASSWORD": password}
        return IMPATIENT | dict(os.environ) | FIXED | given

    def without_secrets(self, text: str) -> str:
        login = self._part("login")
        password = login.partition(":")[2]
        secrets = [login, password, unquote(password), self._part("query")]
        for secret in filter(None, [*secrets, *map(os.environ.get, SECRET_VARIABLES)]):
            text = text.replace(secret, "***")
        return text

    def _part(self, name: str) -> str:
        return ((found := URI.fullmatch(self.uri)) and found[name]) or ""
