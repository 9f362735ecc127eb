"""`histoline versions`, `rollback` and `prune`."""

import contextlib
import json
from collections.abc import Collection
from pathlib import Path

from rich.filesize import decimal

from histoline.cli.model_source import show_damage
from histoline.common.display import Display
from histoline.common.errors import InputError
from histoline.common.extras import require_extra
from histoline.model.export.info import LINEAGE_FILE, NewerFormat
from histoline.model.export.integrity import check_whole
from histoline.pipeline.pruning import (
    CACHES,
    OldArtifacts,
    old_versions,
    remove,
    size_of,
    withdrawn_files,
)
from histoline.pipeline.workspace import Workspace
from histoline.serving.rollback import roll_back
from histoline.serving.versions import (
    WITHDRAWN,
    changing,
    damage_of,
    find_base,
    find_bases,
    holds_models,
    list_versions,
    served_version,
)


def show_versions(folder: Path, name: str | None, display: Display) -> None:
    base = find_base(folder, name)
    states = dict.fromkeys(list_versions(base / WITHDRAWN), "withdrawn")
    served = served_version(base)
    states |= {path: "served" if path == served else "" for path in list_versions(base)}
    for path in sorted(states, key=lambda path: -int(path.name)):
        display.say(f"{path.name}  {states[path]:9}  {_describe(path)}")


def _describe(version: Path) -> str:
    try:
        model = f"model {check_whole(version).model_id}"
    except InputError as error:
        if version.parent.name == WITHDRAWN:
            return "damaged, or pruned"
        cause = str(error).removeprefix(f"{version} is ")
        return cause if isinstance(error, NewerFormat) else f"damaged: {cause.partition(': ')[2]}"
    try:
        facts = json.loads((version / LINEAGE_FILE).read_bytes())
        return f"{model}  run {facts['run']}  balanced accuracy {facts['balanced_accuracy']:.1%}"
    except (OSError, ValueError, KeyError, TypeError):  # It answers as well without its lineage.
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


def prune(
    folder: Path, keep: int, pinned: Collection[int], caches: bool, dry_run: bool, display: Display
) -> None:
    """`folder` is a workspace, or a folder of versions."""
    workspace = Workspace(folder.resolve())
    bases = [folder] if holds_models(folder) else list(find_bases(folder).values())
    if not (bases or workspace.metadata.exists()):
        raise InputError(f"{folder} is neither a workspace nor a folder of versions")

    dropped = []

    def drop(what: str, paths: list[Path]) -> None:
        if paths:
            dropped.append(what)
            size = decimal(sum(map(size_of, paths)))
            for path in [] if dry_run else paths:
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
            drop(f"{len(old.folders):,} artifacts of earlier runs", old.folders)
            for cache in (workspace.cache / each for each in CACHES if caches):
                drop(f"the cache of {cache.name}", [cache] if cache.exists() else [])
        for base in bases:
            with changing(base):
                versions = old_versions(base, keep, pinned)
                drop("old withdrawn versions", withdrawn_files(base, versions, pinned))
                drop(f"version {', '.join(path.name for path in versions)}", versions)
            show_damage(base, display)
            if served := served_version(base):
                display.say(f"Still served from {base}: version {served.name}")
    if not dropped:
        display.say("Nothing to remove.")
