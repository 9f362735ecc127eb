"""Publishes a blessed model, unless the versions have changed since the gate saw them."""

import logging
from pathlib import Path

from histoline.common.errors import InputError
from histoline.model.export.info import ModelInfo
from histoline.serving.places import Place, info_of
from histoline.serving.rollback import withdrawn_as
from histoline.serving.versions import (
    add_version,
    changing,
    list_versions,
    passed_over,
    served_version,
)


def rival_of(candidate: Path, serving_dir: Place) -> Place | None:
    """The served version, unless that is the candidate itself."""
    served = served_version(serving_dir)
    if served is None or info_of(served).model_id == ModelInfo.read(candidate).model_id:
        return None
    return served


def withdrawn_from(candidate: Path, serving_dir: Place) -> str | None:
    """None too where the candidate is served all the same."""
    is_served = served_version(serving_dir) and not rival_of(candidate, serving_dir)
    return None if is_served else withdrawn_as(candidate, serving_dir)


def push(
    candidate: Path,
    base: Place,
    extras: dict[str, bytes],
    baseline: str | None,
    withdrawn: str | None,
) -> tuple[Place, bool]:
    """The candidate's version, and whether that is new. The last two are what the gate saw."""
    with changing(base) as change:
        for damage in passed_over(base):
            logging.getLogger(__name__).warning(damage)
        served, rival = served_version(base), rival_of(candidate, base)
        # TF Serving would go on trying a damaged version above it.
        if served and not rival and served == list_versions(base)[-1]:
            return served, False
        if (rival and rival.name != baseline) or withdrawn_from(candidate, base) != withdrawn:
            raise InputError(
                "A rollback or another run changed the versions after this model was blessed. "
                "Nothing was pushed. Run again."
            )
        return add_version(change, candidate, base, extras), True
