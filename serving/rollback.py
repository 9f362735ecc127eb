"""Returns traffic to an earlier version, by moving the later ones out of every server's sight."""

import uuid
from pathlib import Path

from histoline.common.errors import InputError
from histoline.model.export.info import ModelInfo
from histoline.serving.layout import WITHDRAWN
from histoline.serving.places import Place, info_if_readable, require_whole
from histoline.serving.versions import (
    changing,
    damage_of,
    list_versions,
    require_served,
    whole_versions,
)


def roll_back(base: Place, to: int | None = None) -> tuple[Place, list[Place]]:
    """The version now served, and those withdrawn. `to` may also be a withdrawn one."""
    with changing(base) as change:
        versions, withdrawn = list_versions(base), list_versions(aside := base / WITHDRAWN)
        chosen = _previous(base) if to is None else _named(to, versions + withdrawn)
        require_whole(chosen)
        if chosen != (target := base / chosen.name):
            change.move(chosen, target)
        if later := [path for path in versions if int(path.name) > int(target.name)]:
            change.give_notice(target)
        # Servers follow the highest version, and it goes last, so traffic moves in one step.
        for path in later:
            if aside / path.name in withdrawn:  # It was copied back by hand.
                change.move(aside / path.name, aside / f"{path.name}-{uuid.uuid4().hex[:8]}")
            change.move(path, aside / path.name)
    return target, later


def withdrawn_as(candidate: Path, base: Place) -> str | None:
    """The withdrawn version that is this model, or was trained exactly as it was."""
    new = ModelInfo.read(candidate)
    for path in reversed(list_versions(base / WITHDRAWN)):
        old = info_if_readable(path)  # It may have been withdrawn as damaged.
        if old and (new.model_id == old.model_id or new.training_id == old.training_id):
            return path.name
    return None


def _previous(base: Place) -> Place:
    served = require_served(base)
    if earlier := next((path for path in whole_versions(base) if path != served), None):
        return earlier
    heading = f"There is no earlier version that is whole. Version {served.name} is served."
    if served != list_versions(base)[-1]:
        heading += f" To withdraw the damaged ones above it, add: --to {served.name}"
    raise InputError.listing(heading, list(filter(None, map(damage_of, list_versions(base)))))


def _named(number: int, versions: list[Place]) -> Place:
    for path in versions:
        if int(path.name) == number:
            return path
    raise InputError(
        f"There is no version {number}. There are: {', '.join(p.name for p in versions)}"
    )
