"""The --server and --model options, which several commands share."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.model.export.info import DEFAULT_MODEL_NAME
from histoline.serving.places import Place, place_of, require_whole
from histoline.serving.versions import find_saved_model, find_version, passed_over, served_version

if TYPE_CHECKING:
    from histoline.serving.client import Client, Predictor

TLS_SCHEME = "grpcs://"


@dataclass(frozen=True)
class ModelSource:
    server: str | None
    folder: Path | None
    name: str | None

    def check(self, display: Display) -> None:
        """Quick, so that a mistake is reported before TensorFlow loads."""
        if (self.server is None) == (self.folder is None):
            raise InputError("Give either --server HOST:PORT or --model DIR")
        if self.folder:
            require_whole(found := find_version(self.folder, self.name))
            if found != place_of(self.folder):
                show_damage(found.parent, display)
        elif not re.fullmatch(rf"({TLS_SCHEME})?[^/\s]+:\d+", str(self.server)):
            raise InputError(
                f"--server takes HOST:PORT, such as 127.0.0.1:8500, not {self.server!r}"
            )

    def open(self, **client_options: Any) -> "Predictor":
        from histoline.serving.client import LocalModel

        return LocalModel(self.folder, self.name) if self.folder else self._client(**client_options)

    @contextlib.contextmanager
    def one_version(self, display: Display) -> Iterator[tuple["Predictor", str | None]]:
        """The model and its version, for answers that must not be a mix of two models'."""
        if self.folder:
            with display.step("Loading the model"):
                saved = find_saved_model(self.folder, self.name)
                model = replace(self, folder=saved).open()
            yield model, saved.name if saved.name.isdecimal() else None
            return
        from histoline.serving.client import ServingError

        with self._client() as client:
            _, version = client.identify()
        try:
            with self._client(version=version) as client:
                yield client, str(version)
        except ServingError as error:
            if (now := self._version_now()) in (version, None):
                raise
            raise InputError(
                f"The server changed from version {version} to {now} on the way. Run it again."
            ) from error

    def _version_now(self) -> int | None:
        with contextlib.suppress(InputError), self._client(retries=0) as client:
            return client.identify()[1]
        return None

    def _client(self, **client_options: Any) -> "Client":
        from histoline.serving.client import Client, Tls

        # From the environment, since other users can read a command line.
        files = (os.environ.get(f"HISTOLINE_{each}_FILE") for each in ("CA", "CERT", "KEY"))
        return Client(
            str(self.server).removeprefix(TLS_SCHEME),
            self.name or DEFAULT_MODEL_NAME,
            tls=Tls(*files) if str(self.server).startswith(TLS_SCHEME) else None,
            token=os.environ.get("HISTOLINE_TOKEN", "").strip(),
            **client_options,
        )


def show_damage(base: Place, display: Display) -> None:
    """Says why the highest version is not the served one, where that is so."""
    if damages := passed_over(base):
        served = served_version(base)
        outcome = f"Version {served.name} is served instead." if served else "No version is whole."
        display.warn("\n".join([*damages, outcome]))
