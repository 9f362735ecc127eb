"""TF Serving's folder layout: `<base>/<integer>/`, of which the highest whole one is served."""

import contextlib
import itertools
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import yaml

from histoline.common.errors import BucketError, InputError
from histoline.model.export.info import (
    DEFAULT_MODEL_NAME,
    GRAPH_FILE,
    INDEX_FILE,
    INFO_FILE,
    NewerFormat,
)
from histoline.model.export.integrity import check_whole, record_parts
from histoline.serving.bucket.change import BucketChange
from histoline.serving.folder_change import FolderChange
from histoline.serving.layout import WITHDRAWN, is_number
from histoline.serving.places import (
    Location,
    Place,
    folders_in,
    info_if_readable,
    info_of,
    numbered_in,
    on_disk,
    place_of,
    require_whole,
)


class Change(Protocol):
    """What may be done while a folder of versions is locked. Paths are of that folder's kind."""

    def adding(self, target: Any) -> contextlib.AbstractContextManager[Path]:
        """A place on this disk to fill, which becomes `target` if the block succeeds."""

    def move(self, source: Any, target: Any) -> None: ...

    def remove(self, path: Any) -> None: ...

    def give_notice(self, version: Any) -> None: ...


def list_versions(base: Place) -> list[Place]:
    """The version folders, whole or not, oldest first."""
    return sorted(numbered_in(base), key=lambda path: int(path.name))


def damage_of(version: Place) -> str | None:
    """None for a whole version, and for a newer Histoline's, which must not be pushed over."""
    try:
        require_whole(version)
    except BucketError:
        raise
    except InputError as error:
        return None if isinstance(error, NewerFormat) else str(error)
    return None


def whole_versions(base: Place) -> Iterator[Place]:
    """Newest first. Each is checked only when its turn comes."""
    return (path for path in reversed(list_versions(base)) if not damage_of(path))


def served_version(base: Place) -> Place | None:
    return next(whole_versions(base), None)


def passed_over(base: Place) -> list[str]:
    """What is wrong with each version that would be served if it were whole."""
    damages = map(damage_of, reversed(list_versions(base)))
    return [str(damage) for damage in itertools.takewhile(bool, damages)]


def require_served(base: Place) -> Place:
    if served := served_version(base):
        return served
    heading = f"No version in {base} is whole. `histoline run` pushes one again."
    raise InputError.listing(heading, passed_over(base))


def whole_copy_of(model_id: str, folders: Iterable[Place]) -> Path | None:
    """On this disk, from the first of `folders` that has one."""
    for folder in folders:
        info = info_if_readable(folder)
        if info and info.model_id == model_id and not damage_of(folder):
            return on_disk(folder)
    return None


def served_classes(base: Place) -> list[str]:
    served = served_version(base)
    return info_of(served).classes if served else []


@contextlib.contextmanager
def changing(base: Place) -> Iterator[Change]:
    """Pushes, rollbacks and pruning take turns."""
    change = FolderChange(base) if isinstance(base, Path) else BucketChange(base)
    with change.begun():
        try:
            yield change
        except Exception:
            with contextlib.suppress(BucketError):  # All servers must agree, however far it got.
                _announce(change, base)
            raise
        _announce(change, base)


def _announce(change: Change, base: Place) -> None:
    if isinstance(change, BucketChange) and (served := served_version(base)):
        change.announce(served.name)


def add_version(
    change: Change, saved_model: Path, base: Place, extra_files: Mapping[str, bytes]
) -> Place:
    """Copy a model in as the newest version. A server loads either all of it or none."""
    taken = (int(path.name) for path in list_versions(base) + list_versions(base / WITHDRAWN))
    # The clock keeps a deleted version's number from coming back: servers remember numbers.
    target = base / str(max(int(time.time()), max(taken, default=0) + 1))
    with change.adding(target) as staging:
        shutil.copytree(saved_model, staging)
        for name, content in extra_files.items():
            (staging / name).write_bytes(content)
        check_whole(staging)  # TF Serving would not notice a damaged copy.
        record_parts(staging)
    return target


def find_bases(folder: Place) -> dict[str, Place]:
    """Each model's folder of versions, by name, in a workspace or a serving root."""
    has_own = isinstance(folder, Path) and (folder / "serving").is_dir()
    found = {base.name: base for base in folders_in(folder / "serving" if has_own else folder)}
    if isinstance(folder, Path):
        # The last run says where it pushed, which need not be inside its workspace.
        with contextlib.suppress(OSError, yaml.YAMLError, KeyError, TypeError):
            pushed = yaml.safe_load((folder / "runs/latest/config.yaml").read_bytes())["serving"]
            found[pushed["name"]] = place_of(pushed["root"]) / pushed["name"]
    return {name: base for name, base in found.items() if holds_models(base)}


def holds_models(base: Place) -> bool:
    return any(is_number(folder.name) and is_model(folder) for folder in folders_in(base))


def is_model(folder: Place) -> bool:
    """Whole or not."""
    return any((folder / name).exists() for name in (GRAPH_FILE, INFO_FILE, INDEX_FILE))


def find_base(location: Location, model_name: str | None = None) -> Place:
    """The folder of versions, given that or a folder above. A lone model needs no name."""
    folder = place_of(location)
    if isinstance(folder, Path) and not folder.is_dir():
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


def find_version(location: Location, model_name: str | None = None) -> Place:
    """The SavedModel that is named, or else the one that is served there."""
    folder = place_of(location)
    return folder if is_model(folder) else require_served(find_base(folder, model_name))


def find_saved_model(location: Location, model_name: str | None = None) -> Path:
    return on_disk(find_version(location, model_name))
