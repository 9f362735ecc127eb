"""Adds, moves and removes versions in a bucket, one object at a time.

A server notices a numbered folder with its first object, but can load nothing without the graph.
So the graph is the last object to come, and the first to go.
"""

import contextlib
import json
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from histoline.common import buckets, progress
from histoline.common.bucket_faults import ObjectExistsError
from histoline.common.errors import BucketError
from histoline.model.export.info import GRAPH_FILE
from histoline.serving.bucket.contents import Contents
from histoline.serving.bucket.copies import Copy
from histoline.serving.bucket.lease import Lease
from histoline.serving.bucket.place import BucketPlace
from histoline.serving.layout import STAGING

CONFIG_FILE = "models.config"
CONFIG_HEADING = "# Histoline rewrites this file at each push and rollback.\n"
# TF Serving drops a model whose named version vanishes before it has read the new config.
NOTICE_SECONDS = 10.0


class BucketChange:
    def __init__(self, base: BucketPlace) -> None:
        self._base, self._lease = base, Lease(base)

    @contextlib.contextmanager
    def begun(self) -> Iterator[None]:
        with self._lease.held():
            self._tidy()
            try:
                yield
            except BaseException:
                with contextlib.suppress(BucketError):  # The next change tidies up, then.
                    self._lease.confirm()
                    self._tidy()
                raise

    @contextlib.contextmanager
    def adding(self, target: BucketPlace) -> Iterator[Path]:
        """The slow upload is out of sight. Only the store's own copying goes on in `target`."""
        staged = self._base / STAGING / target.name
        with tempfile.TemporaryDirectory() as scratch:
            yield (folder := Path(scratch, target.name))
            files = (file for file in folder.rglob("*") if file.is_file())
            for name in _graph_last(file.relative_to(folder).as_posix() for file in files):
                self._lease.confirm()
                _create(staged / name, folder / name)
        Copy(staged).check()
        self._copy(staged, target)
        try:
            self.remove(staged)
        except BucketError as error:  # The version is served all the same.
            progress.warn(f"The staged copy stays until the next change: {error}")

    def move(self, source: BucketPlace, target: BucketPlace) -> None:
        self._copy(source, target)
        self.remove(source)

    def _copy(self, source: BucketPlace, target: BucketPlace) -> None:
        for name in _graph_last(objects := source.objects()):
            self._lease.confirm()
            buckets.copy(objects[name], (target / name).url)

    def remove(self, path: BucketPlace) -> None:
        """A folder, or one object."""
        for each in [path / name for name in reversed(_graph_last(path.objects()))] or [path]:
            self._lease.confirm()
            buckets.delete(each.url)

    def give_notice(self, version: BucketPlace) -> None:
        """Before other versions go, which servers may still have been told to serve."""
        if self.announce(version.name):
            time.sleep(NOTICE_SECONDS)

    def announce(self, number: str) -> bool:
        """Names the served version in TF Serving's model config. Returns whether that changed."""
        file = self._base / CONFIG_FILE
        before = file.read_bytes() if file.exists() else CONFIG_HEADING.encode()
        if not before.startswith(CONFIG_HEADING.encode()):
            progress.warn(f"{file} is not Histoline's, so it is left as it is.")
            return False
        if (config := _model_config(self._base, number).encode()) != before:
            self._lease.confirm()
            buckets.write(file.url, config)
        return config != before

    def _tidy(self) -> None:
        for folder in Contents(self._base).leftovers():
            self.remove(folder)


def _create(target: BucketPlace, file: Path) -> None:
    """Conditional, so that not even a pusher that has lost the lock mixes two models."""
    try:
        buckets.upload(file, target.url, replace=False)
    except ObjectExistsError:
        if target.read_bytes() != file.read_bytes():  # Else only the answer to it was lost.
            raise


def _graph_last(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (name == GRAPH_FILE, name))


def _model_config(base: BucketPlace, number: str) -> str:
    """As text, since TF Serving's own messages would import TensorFlow."""
    return (
        f"{CONFIG_HEADING}model_config_list {{\n  config {{\n"
        f"    name: {json.dumps(base.name, ensure_ascii=False)}\n"
        f"    base_path: {json.dumps(base.url, ensure_ascii=False)}\n"
        '    model_platform: "tensorflow"\n'
        f"    model_version_policy {{ specific {{ versions: {int(number)} }} }}\n  }}\n}}\n"
    )
