"""How every command writes: it claims a file before any work, and replaces it in one step."""

import contextlib
import csv
import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from histoline.common.atomic import staged, take_lock, write_through
from histoline.common.display import Display
from histoline.common.errors import InputError, writing_to
from histoline.imaging.files import IMAGE_SUFFIXES

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers"}
BYTES_LOOKED_AT, MOST_LINKS = 2**20, 40
STANDARD_OUTPUT = 1
LOCK_FILE = ".histoline.lock"
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


@dataclass(frozen=True)
class Kind:
    """What a command writes, and how to know an earlier one."""

    name: str
    recognises: Callable[[Path], bool]


@dataclass(frozen=True)
class Output:
    option: str
    path: Path
    kind: Kind
    descriptor: int | None = None  # For a name such as /dev/stdout.

    @property
    def is_stream(self) -> bool:
        return self.descriptor is not None or (self.path.exists() and not self.path.is_file())

    def check(self) -> None:
        with writing_to(self.path):
            if self.path.is_dir():
                raise InputError(f"{self.option} takes a file, and {self.path} is a folder")
            if self.descriptor is None and self.path.exists():
                _require_writable(self.path)
            if self.is_stream:
                return
            if self._holds_something() and not self.kind.recognises(self.path):
                raise InputError(
                    f"{self.path} exists, and is not {self.kind.name}. Move it away, or give "
                    f"{self.option} another name."
                )
            prepare_folder(self._target().parent)

    def write(self, content: bytes) -> None:
        write_together({self: content})

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        """A name on the same disk, for a file that is too large to put together in memory."""
        beside = None if self.is_stream else self._target().parent
        with writing_to(self.path):
            scratch = tempfile.TemporaryDirectory(prefix=".", dir=beside)
        with scratch as folder:
            try:
                yield Path(folder, self.path.name)
            except OSError as error:
                if error.errno not in NO_ROOM:  # The block reads other files too.
                    raise
                with writing_to(self.path):
                    raise

    @contextlib.contextmanager
    def staging(self, content: bytes | Path) -> Iterator[None]:
        """A path is a finished file, which is moved: it may be too large to hold in memory."""
        self.check()  # Again, since the work may have taken hours.
        with writing_to(self.path):
            if self.is_stream:
                yield
                is_named = self.descriptor is None
                with open(self.descriptor or self.path, "wb", closefd=is_named) as stream:
                    stream.write(content.read_bytes() if isinstance(content, Path) else content)
                return
            with staged(self._target()) as partial:
                if isinstance(content, Path):
                    with content.open("ab") as file:
                        os.fsync(file.fileno())
                    shutil.move(content, partial)
                if self.path.exists():
                    _take_permissions(partial, self.path)
                if isinstance(content, bytes):
                    write_through(partial, content, durable=self._holds_something())
                yield

    def _holds_something(self) -> bool:
        return self.path.exists() and self.path.stat().st_size > 0

    def _target(self) -> Path:
        """A link stays, and what it points to is replaced."""
        return Path(os.path.realpath(self.path)) if self.path.is_symlink() else self.path


def claim(option: str, path: Path, kind: Kind, display: Display) -> Output:
    """For a table or a page that the user named. Call it before the display starts its log."""
    if path.suffix.lower() in IMAGE_SUFFIXES:
        raise InputError(f"{option} takes the table to write, and {path} is an image's name")
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise InputError(
            f"{option} writes text, and {path} is a workbook's name. Excel opens a .csv file."
        )
    with writing_to(path):
        named = _descriptor_named(path)
        output = Output(option, path, kind, None if named is None else os.dup(named))
    output.check()
    if named == STANDARD_OUTPUT:
        display.leave_standard_output()
    return output


def check_distinct(outputs: Sequence[Output]) -> None:
    first: dict[str, Output] = {}
    for output in (each for each in outputs if not each.is_stream):
        other = first.setdefault(os.path.realpath(output.path), output)
        if other is not output:
            raise InputError(f"{other.option} and {output.option} would both write {output.path}")


def write_together(contents: Mapping[Output, bytes | Path]) -> None:
    """None is replaced until all are on the disk."""
    with contextlib.ExitStack() as stack:
        for output, content in reversed(list(contents.items())):
            stack.enter_context(output.staging(content))


def prepare_folder(folder: Path) -> None:
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
    _require_writable(folder)


@contextlib.contextmanager
def locked_folder(folder: Path, if_busy: InputError) -> Iterator[None]:
    """A new folder that nothing was written to is taken away again."""
    is_new = not os.path.lexists(folder)
    prepare_folder(folder)
    with take_lock(folder / LOCK_FILE, if_busy):
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                (folder / LOCK_FILE).unlink()
                if is_new:
                    folder.rmdir()


def start_of(file: Path) -> str:
    with file.open("rb") as content:
        return content.read(BYTES_LOOKED_AT).decode("utf-8-sig", "surrogateescape")


def header_of(file: Path) -> list[str]:
    try:
        return next(csv.reader(start_of(file).splitlines()), [])
    except csv.Error:
        return []


def _descriptor_named(path: Path) -> int | None:
    """It may lead to a file that a shell appends to, and the log takes over 1 and 2."""
    descriptors = os.path.realpath("/dev/fd")
    for _ in range(MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == descriptors:
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _take_permissions(new: Path, old: Path) -> None:
    """Before anything is written, since the results may be for few eyes."""
    new.touch()
    status = old.stat()
    if os.name == "posix":
        for owner in (-1, status.st_gid), (status.st_uid, -1):
            with contextlib.suppress(OSError):  # Only root gives a file away.
                os.chown(new, *owner)
    with contextlib.suppress(PermissionError):  # Some network and FAT disks have no modes.
        shutil.copymode(old, new)


def _require_writable(path: Path) -> None:
    if not os.access(path, os.W_OK):
        raise InputError(f"Cannot write to {path}: Permission denied")
