"""Gets the members to workers that share the workspace, and nothing else."""

import functools
import shutil
from pathlib import Path

from histoline.common.atomic import staged
from histoline.common.digests import file_digest
from histoline.common.errors import InputError, writing_to
from histoline.model.ensemble import Ensemble, Member
from histoline.trainer.plan import plugin_weights


def with_weights_in(cache: Path, ensemble: Ensemble) -> Ensemble:
    """The same members. Their files were in this user's home, or wherever the settings say."""
    return ensemble.of(*(_moved(member, cache) for member in ensemble.members))


def _moved(member: Member, cache: Path) -> Member:
    file, digest = member.weights.file, member.weights.version
    if file is None or file.resolve().is_relative_to(cache.resolve()):
        return member
    copy = cache / "weights" / digest / file.name  # Its ending tells its format.
    if not copy.is_file() or file_digest(copy) != digest:
        with writing_to(cache):
            copy.parent.mkdir(parents=True, exist_ok=True)
            with staged(copy) as partial:
                shutil.copyfile(file, partial)
    return member.model_copy(update={"weights": member.weights.model_copy(update={"file": copy})})


@functools.cache
def require_same_plugins(ensemble: Ensemble) -> None:
    """On a worker. Features from another version would train a head that the export misreads."""
    for member in (each for each in ensemble.members if each.weights.origin == "plug-in"):
        if plugin_weights(member.name, member.depth) != member.weights:
            raise InputError(
                f"A worker has another version of the backbone {member.name}. Give it the same "
                "module and weights, and restart it."
            )
