"""Finds what a workspace and its folder of versions no longer need."""

import itertools
from collections.abc import Collection
from pathlib import Path

from histoline.model.export.info import INFO_FILE, LINEAGE_FILE, SEEN_FILE
from histoline.pipeline.workspace import Workspace
from histoline.serving.layout import WITHDRAWN
from histoline.serving.places import Place, sizes_in
from histoline.serving.versions import is_model, list_versions, whole_versions

CACHES = "downloads", "features", "images", "tiles", "training"
REMEMBERED = INFO_FILE, LINEAGE_FILE, SEEN_FILE


def old_versions(base: Place, keep: int, pinned: Collection[int]) -> list[Place]:
    """Only whole versions count as kept: behind a damaged one, servers use an older one."""
    versions, kept = list_versions(base), list(itertools.islice(whole_versions(base), keep))
    older = versions[: versions.index(kept[-1])] if len(kept) == keep else []
    return [path for path in older if int(path.name) not in pinned and is_model(path)]


def withdrawn_files(base: Place, before: Collection[Place], pinned: Collection[int]) -> list[Place]:
    """Of versions older than any that is kept. Their ids stay, so that no run pushes them again."""
    oldest = min((int(p.name) for p in list_versions(base) if p not in before), default=0)
    return [
        file
        for version in list_versions(base / WITHDRAWN)
        if int(version.name) < oldest and int(version.name) not in pinned and is_model(version)
        for file in sizes_in(version)
        if file not in [version / name for name in REMEMBERED]
    ]


class OldArtifacts:
    """Those that neither the last `keep` runs, finished or not, nor `runs/latest` used."""

    def __init__(self, workspace: Workspace, keep: int) -> None:
        import ml_metadata as mlmd  # Only the pipeline's install has it.

        sqlite = {"filename_uri": str(workspace.metadata)}
        store = mlmd.MetadataStore(mlmd.proto.ConnectionConfig(sqlite=sqlite))
        runs = sorted(store.get_contexts_by_type("pipeline_run"), key=lambda run: run.id)
        latest = (workspace.runs / "latest").resolve().name
        kept = [run for run in runs if run in runs[-keep:] or run.name == latest]
        used = {_place(each.uri) for run in kept for each in store.get_artifacts_by_context(run.id)}
        # By what is on this disk: in a copied workspace, the recorded paths are the original's.
        found = workspace.artifacts.glob("*/*/[0-9]*")
        self.folders = sorted(folder for folder in found if _place(str(folder)) not in used)
        self._store, self._used = store, used

    def forget(self) -> None:
        """The lineage stays, but TFX must not offer these from its cache."""
        gone = [each for each in self._store.get_artifacts() if _place(each.uri) not in self._used]
        for artifact in gone:
            artifact.state = artifact.DELETED
        self._store.put_artifacts(gone)


def _place(uri: str) -> tuple[str, ...]:
    """A step, an output and an execution."""
    return Path(uri).parts[-3:]
