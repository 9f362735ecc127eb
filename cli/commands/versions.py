"""`histoline versions`, `rollback` and `prune`."""

import contextlib
import json
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from histoline.cli.model_source import show_damage
from histoline.common.display import Display
from histoline.common.errors import BucketError, InputError
from histoline.common.extras import require_extra
from histoline.model.export.info import LINEAGE_FILE, NewerFormat
from histoline.pipeline.pruning import (
    CACHES,
    OldArtifacts,
    old_versions,
    withdrawn_files,
)
from histoline.pipeline.workspace import Workspace
from histoline.serving.folder_change import FolderChange
from histoline.serving.layout import WITHDRAWN
from histoline.serving.places import Place, content_of, info_of, place_of, require_whole, size_of
from histoline.serving.rollback import roll_back
from histoline.serving.tracking.tracker import track_rollback
from histoline.serving.versions import (
    changing,
    damage_of,
    find_base,
    find_bases,
    holds_models,
    list_versions,
    require_served,
    served_version,
)


def show_versions(folder: Path, name: str | None, display: Display) -> None:
    base = find_base(folder, name)
    states = dict.fromkeys(list_versions(base / WITHDRAWN), "withdrawn")
    served = served_version(base)
    states |= {path: "served" if path == served else "" for path in list_versions(base)}
    for path in sorted(states, key=lambda path: -int(path.name)):
        display.say(f"{path.name}  {states[path]:9}  {_describe(path)}")


def _describe(version: Place) -> str:
    try:
        require_whole(version)
        model = f"model {info_of(version).model_id}"
    except BucketError:
        raise
    except InputError as error:
        if version.parent.name == WITHDRAWN:
            return "damaged, or pruned"
        cause = str(error).removeprefix(f"{version} is ")
        return cause if isinstance(error, NewerFormat) else f"damaged: {cause.partition(': ')[2]}"
    try:
        facts = json.loads(content_of(version / LINEAGE_FILE))
        return f"{model}  run {facts['run']}  balanced accuracy {facts['balanced_accuracy']:.1%}"
    except (ValueError, KeyError, TypeError):  # It answers as well without its lineage.
        return model


def rollback(folder: Path, name: str | None, to: int | None, display: Display) -> None:
    served, withdrawn = roll_back(find_base(folder, name), to)
    display.say(f"Version {served.name} is served, and is the gate's baseline.", "bold green")
    display.say(f"Servers of {served.parent} switch to it as soon as they have loaded it.")
    if withdrawn:
        display.say(f"Withdrawn: {', '.join(path.name for path in withdrawn)}")
    aside = served.parent / WITHDRAWN
    if whole := [path.name for path in withdrawn if not damage_of(aside / path.name)]:
        display.say(f"To undo this, add: --to {whole[-1]}")
    outcome = track_rollback(served.parent, folder, served.name)
    for problem in outcome.problems if outcome else []:
        display.warn(problem)


def prune(
    folder: Path, keep: int, pinned: Collection[int], caches: bool, dry_run: bool, display: Display
) -> None:
    """`folder` is a workspace, or a folder of versions."""
    workspace, place = Workspace(folder.resolve()), place_of(folder)
    bases = [place] if holds_models(place) else list(find_bases(place).values())
    if not (bases or workspace.metadata.exists()):
        raise InputError(f"{place} is neither a workspace nor a folder of versions")

    dropped = []

    def drop(what: str, paths: Sequence[Place], remove: Callable[[Any], None] | None) -> None:
        if paths:
            dropped.append(what)
            size = decimal(sum(map(size_of, paths)))
            if remove and not dry_run:
                for path in paths:
                    remove(path)
            display.say(f"{'Would remove' if dry_run else 'Removed'} {what}: {size}")

    with contextlib.ExitStack() as stack:
        if workspace.metadata.exists():
            require_extra("pipeline")
            stack.enter_context(workspace.locked())
            display.log_to()
            old = OldArtifacts(workspace, keep)
            if not dry_run:
                old.forget()
            drop(
                f"{len(old.folders):,} artifacts of earlier runs", old.folders, FolderChange.remove
            )
            for cache in (workspace.cache / each for each in CACHES if caches):
                if cache.exists():
                    drop(f"the cache of {cache.name}", [cache], FolderChange.remove)
        for base in bases:
            # Merely to begin a change tidies a bucket.
            with contextlib.nullcontext() if dry_run else changing(base) as change:
                remove = change.remove if change else None
                versions = old_versions(base, keep, pinned)
                if change and versions:  # A push that was killed may have given none.
                    change.give_notice(require_served(base))
                drop("old withdrawn versions", withdrawn_files(base, versions, pinned), remove)
                drop(f"version {', '.join(path.name for path in versions)}", versions, remove)
            show_damage(base, display)
            if served := served_version(base):
                display.say(f"Still served from {base}: version {served.name}")
    if not dropped:
        display.say("Nothing to remove.")
