"""Unpacks a zip or tar.gz archive into a new folder: all of it or none, and nothing outside."""

import contextlib
import gzip
import os
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from rich.filesize import decimal

from histoline.common import progress
from histoline.common.errors import InputError

# Every entry counts as whole blocks, so that a flood of empty files meets the limit too.
BLOCK_BYTES = 4096
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError)


@dataclass(frozen=True)
class _Entry:
    name: str
    size: int
    is_file_or_folder: bool


def check_vacant(target: Path) -> None:
    is_empty_folder = target.is_dir() and not target.is_symlink() and not any(target.iterdir())
    if os.path.lexists(target) and not is_empty_folder:
        raise InputError(f"{target} is in the way. Move it, or choose another folder with --out.")


@contextlib.contextmanager
def unpacked(archive: Path, target: Path, limit: int) -> Iterator[Path]:
    """Yields the contents in a hidden folder, which becomes `target` if the block succeeds."""
    check_vacant(target)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as temporary:
        # One level down, since a temporary folder is readable by its owner alone.
        contents = Path(temporary, target.name)
        contents.mkdir()
        extract = _extract_zip if archive.suffix == ".zip" else _extract_tar
        try:
            extract(archive, contents, limit)
        except _DAMAGE as error:
            raise InputError(f"{archive} cannot be unpacked: {error}") from error
        yield contents
        check_vacant(target)
        contents.rename(target)


def _extract_zip(archive: Path, folder: Path, limit: int) -> None:
    with zipfile.ZipFile(archive) as file:
        _check(archive, map(_zip_entry, file.infolist()), folder, limit)
        # zipfile stops at an entry's declared size, so that size can be trusted.
        file.extractall(folder, _counted(file.infolist()))


def _zip_entry(member: zipfile.ZipInfo) -> _Entry:
    kind = stat.S_IFMT(member.external_attr >> 16)  # 0 in an archive made on Windows.
    return _Entry(member.filename, member.file_size, kind in (0, stat.S_IFREG, stat.S_IFDIR))


def _extract_tar(archive: Path, folder: Path, limit: int) -> None:
    with tarfile.open(archive, "r:gz") as file:
        entries = (_Entry(each.name, each.size, each.isfile() or each.isdir()) for each in file)
        _check(archive, entries, folder, limit)
        file.extractall(folder, _counted(file.getmembers()), filter="data")


def _check(archive: Path, entries: Iterable[_Entry], folder: Path, limit: int) -> None:
    """Stops at the first fault, since merely listing a tar.gz decompresses it."""
    total = 0
    for entry in entries:
        if fault := _fault(entry):
            raise InputError(f"{archive} is refused: {entry.name!r} {fault}")
        total += (entry.size // BLOCK_BYTES + 1) * BLOCK_BYTES
        if total > limit:
            raise InputError(f"{archive} is refused: it unpacks to more than {decimal(limit)}")
    if total > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{archive} unpacks to {decimal(total)}, and the disk has {decimal(free)} free"
        )


def _fault(entry: _Entry) -> str | None:
    path = PureWindowsPath(entry.name)  # Knows both kinds of slash, and drive letters.
    if path.anchor:
        return "is an absolute path"
    if ".." in path.parts:
        return "has .. in its path"
    return None if entry.is_file_or_folder else "is a link or a device"


def _counted[Member](members: list[Member]) -> Iterator[Member]:
    progress.expect(len(members), "files")
    for member in members:
        yield member
        progress.advance()
