"""Keeps verdicts in SQLite, and the dropped images beside it.

A verdict is never overwritten: a change adds a row, and the newest answer to each question counts.
"""

import contextlib
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from histoline.common.atomic import write_atomically
from histoline.common.errors import InputError
from histoline.review.verdicts import Opinion, Verdict, replay
from histoline.serving.slides.record import Source

DATABASE = "reviews.sqlite"
# What leads to each format from the one before. No row is rewritten.
MIGRATIONS = [
    [
        """CREATE TABLE verdicts (
            id INTEGER PRIMARY KEY, time TEXT NOT NULL, reviewer TEXT NOT NULL,
            digest TEXT NOT NULL, name TEXT NOT NULL, former_label TEXT,
            version TEXT NOT NULL, predicted TEXT NOT NULL,
            map_class TEXT NOT NULL, method TEXT NOT NULL,
            class_agrees INTEGER, map_agrees INTEGER, label TEXT,
            patient TEXT NOT NULL, comment TEXT NOT NULL
        )""",
        "CREATE TABLE uploads (digest TEXT PRIMARY KEY, name TEXT NOT NULL, file TEXT NOT NULL)",
    ],
    [
        "ALTER TABLE verdicts ADD COLUMN settlement TEXT",
        "ALTER TABLE verdicts ADD COLUMN questions TEXT",  # Those that the row answers.
        "CREATE TABLE claims (unnamed TEXT PRIMARY KEY, reviewer TEXT NOT NULL)",
        "CREATE TABLE last_model (id INTEGER PRIMARY KEY, facts TEXT NOT NULL)",
    ],
    ["CREATE TABLE slides (digest TEXT PRIMARY KEY, source TEXT NOT NULL)"],
]


class StoreError(InputError):
    pass


class Upload(NamedTuple):
    digest: str
    name: str
    encoded: bytes


class ModelFacts(BaseModel, frozen=True, protected_namespaces=()):
    version: str = ""
    classes: list[str] = []
    model_id: str = ""


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        with self._database() as database:
            if self._format(database) < len(MIGRATIONS):
                database.execute("BEGIN IMMEDIATE")
                for statements in MIGRATIONS[self._format(database) :]:  # Another may have won.
                    for statement in statements:
                        database.execute(statement)
                database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def add(self, opinion: Opinion, digest: str, name: str, former_label: str | None) -> None:
        """The answers that `opinion` does not mention stay, though another tab gave them."""
        values = opinion.model_dump(exclude={"withdraws"}) | {
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "digest": digest,
            "name": name,
            "former_label": former_label,
            "questions": " ".join(opinion.questions),
        }
        columns, marks = ", ".join(values), ", ".join(f":{each}" for each in values)
        with self._database() as database:
            database.execute(f"INSERT INTO verdicts ({columns}) VALUES ({marks})", values)

    def verdicts(self) -> list[Verdict]:
        """Each reviewer's last word on each image and model version, oldest first."""
        with self._database() as database:
            claims = dict(database.execute("SELECT unnamed, reviewer FROM claims").fetchall())
            rows = database.execute("SELECT * FROM verdicts ORDER BY id").fetchall()
        return replay(rows, claims)

    def claim(self, unnamed: str, reviewer: str) -> None:
        with self._database() as database:
            database.execute("INSERT OR IGNORE INTO claims VALUES (?, ?)", (unnamed, reviewer))

    def keep_uploads(self, uploads: Iterable[Upload]) -> list[Path]:
        """In one transaction, since each waits for the disk several times."""
        rows = []
        for digest, name, encoded in uploads:
            file = f"uploads/{digest}.{'png' if encoded.startswith(b'\x89PNG') else 'jpg'}"
            write_atomically(self.folder / file, encoded)
            rows.append((digest, name, file))
        with self._database() as database:
            database.executemany("INSERT OR REPLACE INTO uploads VALUES (?, ?, ?)", rows)
        return [self.folder / file for *_, file in rows]

    def remove_upload(self, digest: str) -> None:
        with self._database() as database:
            found = database.execute("SELECT file FROM uploads WHERE digest = ?", [digest])
            files = [file for (file,) in found]
            database.execute("DELETE FROM uploads WHERE digest = ?", [digest])
        for file in files:
            (self.folder / file).unlink(missing_ok=True)

    def uploads(self) -> dict[str, tuple[str, Path]]:
        """By digest: the name that it was dropped under, and its file."""
        with self._database() as database:
            rows = database.execute("SELECT digest, name, file FROM uploads ORDER BY rowid")
            return {digest: (name, self.folder / file) for digest, name, file in rows}

    def keep_slide(self, digest: str, source: Source) -> None:
        """So that the export needs no folder of results."""
        with self._database() as database:
            database.execute(
                "INSERT INTO slides VALUES (?1, ?2) ON CONFLICT DO UPDATE SET source = ?2",
                (digest, json.dumps(source.model_dump())),  # A file's name need not be UTF-8.
            )

    def follow_slides(self, sources: Mapping[str, Source]) -> None:
        """A judged slide may have been classified again, in another place or from a manifest."""
        for digest, known in self.slides().items():
            if (source := sources.get(digest, known)) != known and os.path.exists(source.file):
                self.keep_slide(digest, source)

    def slides(self) -> dict[str, Source]:
        with self._database() as database:
            rows = database.execute("SELECT digest, source FROM slides ORDER BY rowid").fetchall()
        return {digest: Source.model_validate(json.loads(source)) for digest, source in rows}

    def tile_file(self, digest: str) -> Path:
        """Where a judged tile's pixels are kept, for a run on plain images."""
        return self.folder / "tiles" / f"{digest}.png"

    def keep_model(self, facts: ModelFacts) -> None:
        """So that labels can be given, though the next start finds no model."""
        with self._database() as database:
            database.execute("REPLACE INTO last_model VALUES (0, ?)", [facts.model_dump_json()])

    def last_model(self) -> ModelFacts:
        with self._database() as database:
            row = database.execute("SELECT facts FROM last_model").fetchone()
        return ModelFacts.model_validate_json(row["facts"]) if row else ModelFacts()

    def _format(self, database: sqlite3.Connection) -> int:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > len(MIGRATIONS):
            raise InputError(f"{self.folder / DATABASE} is from a newer Histoline. Upgrade.")
        return version

    @contextlib.contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        """A connection for each use, since requests come on any thread."""
        file = self.folder / DATABASE
        try:
            with contextlib.closing(sqlite3.connect(file, timeout=20)) as database, database:
                database.row_factory = sqlite3.Row
                yield database
        except sqlite3.DatabaseError as error:
            raise StoreError(f"{file}: {error}") from error
