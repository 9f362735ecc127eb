"""Keeps the versions that a policy asks for in memory, as TF Serving does."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from tensorflow_serving.apis.get_model_status_pb2 import ModelVersionStatus
from tensorflow_serving.config.model_server_config_pb2 import ModelConfig

from histoline.serving.server.setup import candidates, most_loaded
from histoline.serving.session import ModelSession

logger = logging.getLogger("histoline.server")


@dataclass
class VersionManager:
    base: Path
    config: ModelConfig
    # Replaced in one step. Requests under way keep an old version alive until they end.
    loaded: dict[int, ModelSession] = field(default_factory=dict)
    statuses: dict[int, ModelVersionStatus] = field(default_factory=dict)
    # A folder that failed is tried again once its files change: it may have been mid-copy.
    _failed: dict[Path, list[tuple[Path, int, int]]] = field(default_factory=dict)

    def refresh(self) -> bool:
        """Whether anything changed. A version that fails to load gives way to an older one."""
        wanted: dict[int, ModelSession] = {}
        for version in candidates(self.base, self.config):
            number, path = int(version.name), self.base / version.name
            if len(wanted) == most_loaded(self.config):
                break
            if session := self.loaded.get(number) or self._load(path):
                wanted[number] = session
        if not wanted or wanted.keys() == self.loaded.keys():
            return False
        before, self.loaded = self.loaded, wanted
        for number in before | wanted:
            self._set(number, "AVAILABLE" if number in wanted else "END")
        if before:
            logger.info("Now serving version %s", ", ".join(map(str, wanted)))
        return True

    def _load(self, path: Path) -> ModelSession | None:
        number, files = int(path.name), _file_states(path)
        if self._failed.get(path) == files:
            return None
        self._set(number, "LOADING")
        try:
            session = ModelSession(path)
            session.warm_up(self._in_use())
        except Exception as error:  # Whatever is wrong with it, the good version must stay.
            logger.warning("Version %d cannot be loaded: %s", number, error)
            self._set(number, "END", {"error_code": "UNKNOWN", "error_message": str(error)})
            self._failed[path] = files
            return None
        return session

    def _in_use(self) -> set[str]:
        """The signatures that clients have called, who must not wait when the version changes."""
        return {"serving_default"}.union(*(each.called for each in self.loaded.values()))

    def _set(self, number: int, state: str, status: dict[str, str] | None = None) -> None:
        entry = ModelVersionStatus(
            version=number, state=state, status=status or {"error_code": "OK"}
        )
        self.statuses = self.statuses | {number: entry}


def _file_states(folder: Path) -> list[tuple[Path, int, int]]:
    stats = ((path, path.lstat()) for path in sorted(folder.rglob("*")))
    return [(path, stat.st_size, stat.st_mtime_ns) for path, stat in stats]
