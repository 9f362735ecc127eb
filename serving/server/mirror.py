"""Keeps a folder on this disk in step with a bucket, for either server to poll.

TF Serving cannot read S3, and in a bucket it cannot tell a whole version from a damaged one.
"""

import contextlib
import logging
import shutil
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from histoline.common.errors import InputError
from histoline.serving.folder_change import FolderChange
from histoline.serving.places import Place, on_disk
from histoline.serving.server.setup import Setup, candidates, most_loaded
from histoline.serving.versions import damage_of

POLL_SECONDS = 5.0  # Each listing is paid for.
logger = logging.getLogger("histoline.server")


@contextlib.contextmanager
def mirrored(base: Place, setup: Setup) -> Iterator[Setup]:
    """`setup`, with a folder on this disk that holds what its policy asks of `base`."""
    if isinstance(base, Path):
        yield replace(setup, base=base)
        return
    stopping = threading.Event()
    with tempfile.TemporaryDirectory(prefix="histoline-", ignore_cleanup_errors=True) as scratch:
        (folder := Path(scratch, base.name)).mkdir()
        mirror = _Mirror(base, replace(setup, base=folder))
        if not mirror.refresh():
            raise InputError(f"No version in {base} that is asked for is whole")
        threading.Thread(target=mirror.follow, args=[stopping], daemon=True).start()
        try:
            yield mirror.setup
        finally:
            stopping.set()


class _Mirror:
    def __init__(self, base: Place, setup: Setup) -> None:
        self.base, self.setup = base, setup
        self._passed_over: set[str] = set()

    def follow(self, stopping: threading.Event) -> None:
        """Through an outage the folder stays as it is, and so does what is served."""
        is_failing = False
        while not stopping.wait(POLL_SECONDS):
            try:
                self.refresh()
            except (InputError, OSError) as error:
                if not is_failing:
                    cause = str(error).partition(" Run the command again")[0]
                    logger.warning("Could not look for new versions, and keeps trying: %s", cause)
                is_failing = True
            else:
                if is_failing:
                    logger.warning("%s can be read again", self.base)
                is_failing = False

    def refresh(self) -> bool:
        """Whether the bucket has a version to serve."""
        folder, policy = self.setup.base, self.setup.versions
        whole = filter(self._bring, candidates(self.base, policy))
        wanted = {version.name for version in islice(whole, most_loaded(policy))}
        for held in list(folder.iterdir()) if wanted else []:
            if held.name not in wanted:
                FolderChange.remove(held)
        return bool(wanted)

    def _bring(self, version: Place) -> bool:
        """Whether it is here now."""
        if (target := self.setup.base / version.name).exists():
            return True
        if damage := damage_of(version):
            if damage not in self._passed_over:
                self._passed_over.add(damage)
                logger.warning("Version %s cannot be loaded: %s", version.name, damage)
            return False
        with FolderChange(target.parent).adding(target) as staging:
            shutil.copytree(on_disk(version), staging)
        return True
