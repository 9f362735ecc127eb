"""Keeps the last model that was loaded, for a worker's next shard or a run's next step."""

import logging
import threading
from pathlib import Path

from histoline.common.memory import release_memory
from histoline.model.export.integrity import check_whole
from histoline.serving.client import LocalModel

_loading = threading.Lock()
_held: dict[tuple[Path, str], LocalModel] = {}


def held_model(saved_model: Path) -> LocalModel:
    """By its id too: a worker outlives a workspace, whose successor has the same paths."""
    key = saved_model, check_whole(saved_model).model_id
    with _loading:
        if key not in _held:
            release_model()
            logging.getLogger(__name__).info("Loading %s", saved_model)
            _held[key] = LocalModel(saved_model)
        return _held[key]


def release_model() -> None:
    if _held:
        _held.clear()
        release_memory()
