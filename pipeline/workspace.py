"""The folder that holds a project's runs, cache and served models."""

import contextlib
import itertools
import json
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from histoline.common.atomic import write_atomically
from histoline.common.errors import InputError
from histoline.settings.deployment import ServingSettings

FORMAT_VERSION, FORMAT_FILE = 1, "histoline-workspace.json"


@dataclass(frozen=True)
class Workspace:
    root: Path

    def __post_init__(self) -> None:
        if re.search(r"[*?\[\]\\]", str(self.root)):
            raise InputError(
                f"{self.root} cannot be a workspace: TFX reads * ? [ ] and \\ as a pattern"
            )
        if self._format_version() > FORMAT_VERSION:
            raise InputError(f"{self.root} is a newer Histoline's workspace. Upgrade.")

    def _format_version(self) -> int:
        """A workspace without the file has the first format."""
        file = self.root / FORMAT_FILE
        try:
            return int(json.loads(file.read_bytes())["format_version"]) if file.is_file() else 1
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{file} is damaged, or is not Histoline's") from error

    @property
    def artifacts(self) -> Path:
        return self.root / "pipeline" / "artifacts"

    @property
    def metadata(self) -> Path:
        return self.root / "pipeline" / "metadata.sqlite"

    @property
    def cache(self) -> Path:
        return self.root / "pipeline"

    @property
    def sweeps(self) -> Path:
        return self.root / "sweeps"

    @property
    def swept(self) -> Path:
        """What each sweep has trained and validated on."""
        return self.sweeps / "used"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    def ledger(self, model_name: str) -> Path:
        return self.root / "splits" / f"{model_name}.json"

    def serving(self, settings: ServingSettings) -> Path:
        """The folder of versions."""
        return Path(settings.root or self.root / "serving", settings.name)

    @contextlib.contextmanager
    def locked(self, *, wait: bool = False) -> Iterator[None]:
        try:
            self.artifacts.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.root / "pipeline" / "lock").acquire(timeout=-1 if wait else 0)
        except Timeout as error:
            raise InputError(f"Another run is using {self.root}. Wait for it to end.") from error
        except OSError as error:
            raise InputError(f"Cannot write to {self.root}: {error.strerror}") from error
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
        if (
            latest.is_dir() and not latest.is_symlink()
        ):  # A copy of the workspace followed the link.
            latest.rename(run.with_name(f"latest-before-{run.name}"))
        link.unlink(missing_ok=True)
        link.symlink_to(run.name)
        link.replace(latest)
