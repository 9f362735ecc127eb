"""Returns traffic to an earlier version, by moving the later ones out of every server's sight."""

import contextlib
import uuid
from pathlib import Path

from histoline.common.errors import InputError
from histoline.model.export.info import ModelInfo
from histoline.model.export.integrity import check_whole
from histoline.serving.versions import (
    WITHDRAWN,
    changing,
    damage_of,
    flush,
    list_versions,
    require_served,
    whole_versions,
)


def roll_back(base: Path, to: int | None = None) -> tuple[Path, list[Path]]:
    """The version now served, and those withdrawn. `to` may also be a withdrawn one."""
    with changing(base):
        versions, aside = list_versions(base), base / WITHDRAWN
        chosen = _previous(base) if to is None else _named(to, versions + list_versions(aside))
        check_whole(chosen)
        target = chosen.rename(base / chosen.name)
        later = [path for path in versions if int(path.name) > int(target.name)]
        aside.mkdir(exist_ok=True)
        # Servers follow the highest version, and it goes last, so traffic moves in one step.
        for path in later:
            if (aside / path.name).exists():  # It was copied back by hand.
                (aside / path.name).rename(aside / f"{path.name}-{uuid.uuid4().hex[:8]}")
            path.rename(aside / path.name)
        flush(aside)
        flush(base)
    return target, later


def withdrawn_as(candidate: Path, base: Path) -> str | None:
    """The withdrawn version that is this model, or was trained exactly as it was."""
    new = ModelInfo.read(candidate)
    for path in reversed(list_versions(base / WITHDRAWN)):
        with contextlib.suppress(InputError, OSError):  # It may have been withdrawn as damaged.
            old = ModelInfo.read(path)
            if new.model_id == old.model_id or new.training_id == old.training_id:
                return path.name
    return None


def _previous(base: Path) -> Path:
    served = require_served(base)
    if earlier := next((path for path in whole_versions(base) if path != served), None):
        return earlier
    heading = f"There is no earlier version that is whole. Version {served.name} is served."
    if served != list_versions(base)[-1]:
        heading += f" To withdraw the damaged ones above it, add: --to {served.name}"
    raise InputError.listing(heading, list(filter(None, map(damage_of, list_versions(base)))))


def _named(number: int, versions: list[Path]) -> Path:
    for path in versions:
        if int(path.name) == number:
            return path
    raise InputError(
        f"There is no version {number}. There are: {', '.join(p.name for p in versions)}"
    )
