"""Reads what is new in a folder of logs, while its files appear, grow, rotate and vanish."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from histoline.common.tfrecords import HEADER_BYTES, fingerprint, is_header, read_records

# Files that are gone are remembered, since a volume that was away for a while may bring them back.
MOST_VANISHED = 10_000

type Inode = tuple[int, int]  # With its device.


@dataclass
class _Place:
    """How far a file has been read."""

    inode: Inode
    head: bytes  # Its fingerprint. A new file may take both the name and the inode of an old one.
    offset: int = 0
    is_in_damage: bool = False


class Follower:
    def __init__(self, logs: Path) -> None:
        """`logs` is a folder, with any subfolders, or one file."""
        self._logs = logs
        self._places: dict[Path, _Place] = {}  # The latest seen is last.
        self.damaged = 0  # Stretches of one record or more.
        # As of the last reading.
        self.files = 0
        self.unfinished: list[Path] = []
        self.passed_over: dict[Path, str] = {}

    def new_records(self) -> Iterator[tuple[bytes, float]]:
        """Each with its file's time."""
        self.files, self.unfinished, self.passed_over = 0, [], {}
        by_inode = {place.inode: place for place in self._places.values()}
        for path in self._listing():
            try:
                yield from self._follow(path, by_inode)
            except FileNotFoundError:
                continue
            except OSError as error:
                self.passed_over[path] = error.strerror or str(error)
        for path in list(self._places)[: -(self.files + MOST_VANISHED)]:
            del self._places[path]

    def _listing(self) -> list[Path]:
        def note(error: OSError) -> None:
            self.passed_over[Path(error.filename)] = error.strerror or str(error)

        if os.path.isfile(self._logs):
            return [self._logs]
        found = []
        for folder, folders, names in self._logs.walk(on_error=note):
            folders[:] = [name for name in folders if not name.startswith(".")]
            found += [folder / name for name in names if not name.startswith(".")]
        return sorted(filter(os.path.isfile, found))

    def _follow(self, path: Path, by_inode: dict[Inode, _Place]) -> Iterator[tuple[bytes, float]]:
        with path.open("rb") as file:
            start = file.read(HEADER_BYTES)
            if len(start) == HEADER_BYTES and not is_header(start) and path.suffix != ".tfrecord":
                self.passed_over[path] = "not an uncompressed TFRecord file"
                return
            head, status = fingerprint(file), os.fstat(file.fileno())
            inode = status.st_dev, status.st_ino
            # It may have been renamed, or replaced by a longer copy of itself.
            known = by_inode.get(inode), self._places.pop(path, None)
            place = next((p for p in known if p and p.head == head), _Place(inode, head))
            place = replace(place, inode=inode, offset=min(place.offset, status.st_size))
            self._places[path] = by_inode[inode] = place
            for content, end in read_records(file, place.offset) if head else ():
                self.damaged += content is None and not place.is_in_damage
                place.offset, place.is_in_damage = end, content is None
                if content is not None:
                    yield content, status.st_mtime
        self.files += 1
        if place.offset < status.st_size and not place.is_in_damage:
            self.unfinished.append(path)
