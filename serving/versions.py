"""TF Serving's folder layout: `<base>/<integer>/`, of which the highest whole one is served."""

import contextlib
import itertools
import os
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import yaml

from histoline.common.atomic import take_lock
from histoline.common.errors import InputError, writing_to
from histoline.model.export.info import (
    DEFAULT_MODEL_NAME,
    GRAPH_FILE,
    INDEX_FILE,
    INFO_FILE,
    ModelInfo,
    NewerFormat,
)
from histoline.model.export.integrity import check_whole, record_parts

# Servers ignore names that are not numbers.
STAGING, WITHDRAWN = ".staging", ".withdrawn"


def list_versions(base: Path) -> list[Path]:
    """The version folders, whole or not, oldest first."""
    numbered = [path for path in base.glob("[0-9]*") if path.name.isdecimal() and path.is_dir()]
    return sorted(numbered, key=lambda path: int(path.name))


def damage_of(version: Path) -> str | None:
    """None for a whole version, and for a newer Histoline's, which must not be pushed over."""
    try:
        check_whole(version)
    except InputError as error:
        return None if isinstance(error, NewerFormat) else str(error)
    return None


def whole_versions(base: Path) -> Iterator[Path]:
    """Newest first. Each is checked only when its turn comes."""
    return (path for path in reversed(list_versions(base)) if not damage_of(path))


def served_version(base: Path) -> Path | None:
    return next(whole_versions(base), None)


def passed_over(base: Path) -> list[str]:
    """What is wrong with each version that would be served if it were whole."""
    damages = map(damage_of, reversed(list_versions(base)))
    return [str(damage) for damage in itertools.takewhile(bool, damages)]


def require_served(base: Path) -> Path:
    if served := served_version(base):
        return served
    heading = f"No version in {base} is whole. `histoline run` pushes one again."
    raise InputError.listing(heading, passed_over(base))


def served_classes(base: Path) -> list[str]:
    served = served_version(base)
    return ModelInfo.read(served).classes if served else []


def changing(base: Path) -> contextlib.AbstractContextManager[object]:
    """Pushes, rollbacks and pruning take turns."""
    with writing_to(base):
        base.mkdir(parents=True, exist_ok=True)
        # Beside the folder, which scripts expect to hold nothing but numbers.
        return take_lock(base.resolve().with_name(f".{base.resolve().name}.lock"))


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
        check_whole(staging)  # TF Serving would not notice a damaged copy.
        record_parts(staging)
        for path in [*staging.rglob("*"), staging]:
            flush(path)
        staging.rename(target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    flush(base)
    return target


def flush(path: Path) -> None:
    if sys.platform == "win32":  # It cannot open a folder, or flush what is open for reading.
        return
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
    return {name: base for name, base in found.items() if holds_models(base)}


def holds_models(base: Path) -> bool:
    return any(map(is_model, list_versions(base)))


def is_model(folder: Path) -> bool:
    """Whole or not."""
    return any((folder / name).exists() for name in (GRAPH_FILE, INFO_FILE, INDEX_FILE))


def find_base(folder: Path, model_name: str | None = None) -> Path:
    """The folder of versions, given that or a folder above. A lone model needs no name."""
    if not folder.is_dir():
        raise InputError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}")
    if holds_models(folder):
        return folder
    pushed = find_bases(folder)
    if not pushed:
        raise InputError(f"{folder} holds no pushed model. `histoline run` pushes a blessed one.")
    name = model_name or (next(iter(pushed)) if len(pushed) == 1 else DEFAULT_MODEL_NAME)
    if name not in pushed:
        raise InputError(f"{folder} has no model {name!r}. Pass --name with: {', '.join(pushed)}")
    return pushed[name]


def find_saved_model(folder: Path, model_name: str | None = None) -> Path:
    if not is_model(folder):
        folder = require_served(find_base(folder, model_name))
    check_whole(folder)
    return folder
