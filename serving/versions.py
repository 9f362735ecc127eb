"""TF Serving's folder layout: `<base>/<integer>/`, of which the highest is served."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import yaml
from filelock import FileLock

from histoline.imaging.errors import InputError
from histoline.serving.model_info import CHECKSUM_FILE, ModelInfo, check_whole

DEFAULT_MODEL_NAME = "histoline"
# Servers ignore names that are not numbers.
STAGING, WITHDRAWN = ".staging", ".withdrawn"


def list_versions(base: Path) -> list[Path]:
    """The version folders, oldest first."""
    numbered = [path for path in base.glob("[0-9]*") if path.name.isdecimal() and path.is_dir()]
    return sorted(numbered, key=lambda path: int(path.name))


def served_version(base: Path) -> Path | None:
    return next(reversed(list_versions(base)), None)


def served_classes(base: Path) -> list[str]:
    served = served_version(base)
    return ModelInfo.read(served).classes if served else []


@contextlib.contextmanager
def changing(base: Path) -> Iterator[None]:
    """Pushes, rollbacks and pruning take turns."""
    try:
        base.mkdir(parents=True, exist_ok=True)
        # Beside the folder, which scripts expect to hold nothing but numbers.
        lock = FileLock(base.resolve().with_name(f".{base.resolve().name}.lock")).acquire()
    except OSError as error:
        raise InputError(f"Cannot write to {base}: {error.strerror}") from error
    with lock:
        yield


def publish(saved_model: Path, base: Path, extra_files: Mapping[str, bytes] | None = None) -> Path:
    """Copy a model in as the newest version. A server sees either all of it or none."""
    taken = (int(path.name) for path in list_versions(base) + list_versions(base / WITHDRAWN))
    # The clock keeps a deleted version's number from coming back: servers remember numbers.
    target = base / str(max(int(time.time()), max(taken, default=0) + 1))
    staging = base / STAGING
    shutil.rmtree(staging, ignore_errors=True)
    try:
        shutil.copytree(saved_model, staging)
        for name, content in (extra_files or {}).items():
            (staging / name).write_bytes(content)
        for path in [*staging.rglob("*"), staging]:
            flush(path)
        if (staging / CHECKSUM_FILE).exists():  # TF Serving would not notice a damaged copy.
            check_whole(staging)
        staging.rename(target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    flush(base)
    return target


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def find_bases(folder: Path) -> dict[str, Path]:
    """Each model's folder of versions, by name, in a workspace or a serving root."""
    inside = folder / "serving" if (folder / "serving").is_dir() else folder
    found = {base.name: base for base in sorted(inside.glob("*"))}
    # The last run says where it pushed, which need not be inside its workspace.
    with contextlib.suppress(OSError, yaml.YAMLError, KeyError, TypeError):
        pushed = yaml.safe_load((folder / "runs/latest/config.yaml").read_bytes())["serving"]
        found[pushed["name"]] = Path(pushed["root"], pushed["name"])
    return {name: base for name, base in found.items() if _holds_models(base)}


def _holds_models(base: Path) -> bool:
    return any((version / "saved_model.pb").exists() for version in list_versions(base))


def find_base(folder: Path, model_name: str | None = None) -> Path:
    """The folder of versions, given that or a folder above. A lone model needs no name."""
    if not folder.is_dir():
        raise InputError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}")
    if _holds_models(folder):
        return folder
    pushed = find_bases(folder)
    if not pushed:
        raise InputError(f"{folder} holds no pushed model. `histoline run` pushes a blessed one.")
    name = model_name or (next(iter(pushed)) if len(pushed) == 1 else DEFAULT_MODEL_NAME)
    if name not in pushed:
        raise InputError(f"{folder} has no model {name!r}. Pass --name with: {', '.join(pushed)}")
    return pushed[name]


def find_saved_model(folder: Path, model_name: str | None = None) -> Path:
    if not (folder / "saved_model.pb").exists():
        folder = list_versions(find_base(folder, model_name))[-1]
    ModelInfo.read(folder)
    return folder
