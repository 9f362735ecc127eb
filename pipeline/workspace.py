"""The folder that holds a project's runs, cache and served models."""

import contextlib
import itertools
import json
import re
import time
from collections.abc import Iterator
from pathlib import Path

from histoline.common.atomic import take_lock, write_atomically
from histoline.common.bucket_cache import CACHE_NAME
from histoline.common.errors import InputError, writing_to
from histoline.serving.places import Place, place_of
from histoline.settings.deployment import ServingSettings

FORMAT_VERSION, FORMAT_FILE = 1, "histoline-workspace.json"


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.runs = root / "runs"
        self.own_serving = root / "serving"
        self.cache = root / "pipeline"
        self.artifacts = self.cache / "artifacts"
        self.tiles = self.cache / "tiles"  # Those that were cut from slides.
        self.downloads = self.cache / CACHE_NAME  # Of data in buckets.
        self.metadata = self.cache / "metadata.sqlite"
        self.sweeps = root / "sweeps"
        self.swept = self.sweeps / "used"  # What each sweep has trained and validated on.
        if re.search(r"[*?\[\]\\]", str(root)):
            raise InputError(f"{root} cannot be a workspace: TFX reads * ? [ ] and \\ as a pattern")
        if self._format_version() > FORMAT_VERSION:
            raise InputError(f"{root} is a newer Histoline's workspace. Upgrade.")

    def _format_version(self) -> int:
        """A workspace without the file has the first format."""
        file = self.root / FORMAT_FILE
        try:
            return int(json.loads(file.read_bytes())["format_version"]) if file.is_file() else 1
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{file} is damaged, or is not Histoline's") from error

    def ledger(self, model_name: str) -> Path:
        return self.root / "splits" / f"{model_name}.json"

    def serving(self, settings: ServingSettings) -> Place:
        """The folder of versions."""
        return place_of(settings.root or self.own_serving) / settings.name

    @contextlib.contextmanager
    def locked(self, *, wait: bool = False) -> Iterator[None]:
        busy = InputError(f"Another run is using {self.root}. Wait for it to end.")
        with writing_to(self.root):
            self.artifacts.mkdir(parents=True, exist_ok=True)
            lock = take_lock(self.cache / "lock", None if wait else busy)
        with lock:
            if not (file := self.root / FORMAT_FILE).exists():
                write_atomically(file, json.dumps({"format_version": FORMAT_VERSION}).encode())
            yield

    def new_run(self) -> Path:
        started = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
        names = itertools.chain([started], (f"{started}-{n}" for n in itertools.count(2)))
        run = next(path for name in names if not (path := self.runs / name).exists())
        run.mkdir(parents=True)
        return run

    def mark_latest(self, run: Path) -> None:
        latest, link = run.with_name("latest"), run.with_name(".latest")
        # A copy of the workspace may have followed the link.
        if latest.is_dir() and not latest.is_symlink():
            latest.rename(run.with_name(f"latest-before-{run.name}"))
        link.unlink(missing_ok=True)
        link.symlink_to(run.name)
        link.replace(latest)
