"""The --server and --model options, which several commands share."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from histoline.imaging.errors import InputError
from histoline.serving.versions import DEFAULT_MODEL_NAME, find_saved_model

if TYPE_CHECKING:
    from histoline.serving.client import Predictor


@dataclass(frozen=True)
class ModelSource:
    server: str | None
    folder: Path | None
    name: str | None

    def check(self) -> None:
        """Quick, so that a mistake is reported before TensorFlow loads."""
        if (self.server is None) == (self.folder is None):
            raise InputError("Give either --server HOST:PORT or --model DIR")
        if self.folder:
            find_saved_model(self.folder, self.name)
        elif not re.fullmatch(r"[^/\s]+:\d+", str(self.server)):
            raise InputError(
                f"--server takes HOST:PORT, such as 127.0.0.1:8500, not {self.server!r}"
            )

    def open(self) -> "Predictor":
        from histoline.serving.client import Client, LocalModel

        if self.folder:
            return LocalModel(self.folder, self.name)
        return Client(str(self.server), self.name or DEFAULT_MODEL_NAME)
