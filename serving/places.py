"""Reads a folder of versions, whether it is on a disk or in a bucket.

A BucketError says nothing about a version, so none may ever be taken for damage or absence.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from histoline.common import buckets
from histoline.common.bucket_faults import NoSuchObjectError
from histoline.common.errors import InputError
from histoline.common.locations import is_url, restored_url
from histoline.model.export.info import INFO_FILE, ModelInfo
from histoline.model.export.integrity import check_whole
from histoline.serving.bucket.contents import Contents, base_of
from histoline.serving.bucket.copies import Copy
from histoline.serving.bucket.place import BucketPlace
from histoline.serving.layout import is_number

type Place = Path | BucketPlace
type Location = str | os.PathLike[str] | BucketPlace


def place_of(location: Location) -> Place:
    if isinstance(location, BucketPlace):
        return location
    url = restored_url(Path(location).as_posix())
    return BucketPlace(url) if is_url(url) else Path(location)


def resolved(place: Place) -> Place:
    return place.resolve() if isinstance(place, Path) else place


def folders_in(place: Place) -> list[Place]:
    if isinstance(place, BucketPlace):
        return list(map(BucketPlace, buckets.list_level(place.url).folders))
    return [path for path in sorted(place.glob("*")) if path.is_dir()]


def numbered_in(shelf: Place) -> list[Place]:
    if isinstance(shelf, BucketPlace):
        return list(Contents(base_of(shelf)).versions_on(shelf))
    return [path for path in folders_in(shelf) if is_number(path.name)]


def sizes_in(folder: Place) -> dict[Place, int]:
    """Of each file, at any depth."""
    if isinstance(folder, BucketPlace):
        return {folder / path: each.size for path, each in folder.objects().items()}
    return {file: file.lstat().st_size for file in folder.rglob("*") if not file.is_dir()}


def size_of(path: Place) -> int:
    """Of a file, or of a folder's files."""
    if isinstance(path, BucketPlace):
        own = stored.size if (stored := buckets.describe(path.url)) else 0
    else:
        own = 0 if path.is_dir() else path.lstat().st_size
    return own + sum(sizes_in(path).values())


def content_of(file: Place) -> bytes:
    """Empty where it is missing."""
    try:
        return file.read_bytes()
    except (OSError, NoSuchObjectError):
        return b""


def info_of(version: Place) -> ModelInfo:
    return ModelInfo.parse(content_of(version / INFO_FILE), str(version))


def info_if_readable(version: Place) -> ModelInfo | None:
    content = content_of(version / INFO_FILE)
    with contextlib.suppress(InputError):
        return ModelInfo.parse(content, str(version))
    return None


def require_whole(version: Place) -> None:
    if isinstance(version, BucketPlace):
        Copy(version).check()
    else:
        check_whole(version)


def on_disk(version: Place) -> Path:
    """A whole version, in a folder that is named by its number."""
    if isinstance(version, BucketPlace):
        return Copy(version).folder()
    check_whole(version)
    return version


@contextlib.contextmanager
def shared_through(version: Place, scratch: Path, *, always: bool = False) -> Iterator[Path]:
    """For workers on other machines, which mount `scratch` but not this one's copies.

    `always` is for those that need not mount the served versions either.
    """
    if isinstance(version, Path) and not always:
        yield version
        return
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        Path(folder).chmod(0o755)
        yield shutil.copytree(on_disk(version), Path(folder, version.name))
