"""Keeps verdicts in SQLite, and the dropped images that they are about beside it.

A verdict is never overwritten: a change adds a row, and the newest counts.
"""

import contextlib
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, StringConstraints, model_validator

from histoline.imaging.atomic import write_atomically
from histoline.imaging.errors import InputError

FORMAT_VERSION = 1
DATABASE = "reviews.sqlite"
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS verdicts (
    id INTEGER PRIMARY KEY, time TEXT NOT NULL, reviewer TEXT NOT NULL,
    digest TEXT NOT NULL, name TEXT NOT NULL, former_label TEXT,
    version TEXT NOT NULL, predicted TEXT NOT NULL, map_class TEXT NOT NULL, method TEXT NOT NULL,
    class_agrees INTEGER, map_agrees INTEGER, label TEXT,
    patient TEXT NOT NULL, comment TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS by_image ON verdicts (digest, version, reviewer);
CREATE TABLE IF NOT EXISTS uploads (
    digest TEXT PRIMARY KEY, name TEXT NOT NULL, file TEXT NOT NULL
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
NEWEST = "SELECT max(id) FROM verdicts GROUP BY digest, version, reviewer"
EARLIER = """SELECT * FROM verdicts
WHERE (digest, version, reviewer) = (:digest, :version, :reviewer) ORDER BY id DESC LIMIT 1"""
# Each answer, with the columns that belong to it.
ANSWERS = [
    ("class_agrees", "label", "predicted"),
    ("map_agrees", "map_class", "method"),
    ("patient",),
    ("comment",),
]
LONGEST_COMMENT = 4000

type Line = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^[^\x00-\x1f]*$")
]


class Opinion(BaseModel):
    """What a reviewer said, and what the page showed them."""

    reviewer: Annotated[Line, StringConstraints(min_length=1)]
    version: Line
    predicted: str
    map_class: str
    method: Line
    class_agrees: bool | None = None
    map_agrees: bool | None = None
    label: str | None = None  # The right class, in the reviewer's view.
    patient: Line = ""
    comment: Annotated[str, StringConstraints(max_length=LONGEST_COMMENT)] = ""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.label is not None and self.class_agrees != (self.label == self.predicted):
            raise ValueError("the label contradicts the verdict on the class")
        return self

    @property
    def is_empty(self) -> bool:
        return self.class_agrees is None and self.map_agrees is None and not self.comment


class Verdict(Opinion):
    time: str
    digest: str
    name: str
    former_label: str | None


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        with self._database() as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise InputError(f"{folder / DATABASE} is from a newer Histoline. Upgrade.")
            if version < FORMAT_VERSION:
                database.executescript(SCHEMA)

    def add(self, opinion: Opinion, digest: str, name: str, former_label: str | None) -> Verdict:
        """The answers that `opinion` does not mention stay, though another tab gave them."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        about = {"time": now, "digest": digest, "name": name, "former_label": former_label}
        values: dict[str, Any] = opinion.model_dump() | about
        with self._database() as database:
            database.execute("BEGIN IMMEDIATE")
            if earlier := database.execute(EARLIER, values).fetchone():
                for answer in ANSWERS:
                    if answer[0] not in opinion.model_fields_set:
                        values |= {each: earlier[each] for each in answer}
            verdict = Verdict(**values)
            columns, marks = ", ".join(values), ", ".join(f":{each}" for each in values)
            database.execute(f"INSERT INTO verdicts ({columns}) VALUES ({marks})", values)
        return verdict

    def verdicts(self) -> list[Verdict]:
        """Each reviewer's last word on each image and model version, oldest first."""
        with self._database() as database:
            rows = database.execute(f"SELECT * FROM verdicts WHERE id IN ({NEWEST}) ORDER BY id")
            return [Verdict(**row) for row in rows]

    def keep_upload(self, digest: str, name: str, encoded: bytes) -> Path:
        file = f"uploads/{digest}.{'png' if encoded.startswith(b'\x89PNG') else 'jpg'}"
        write_atomically(self.folder / file, encoded)
        with self._database() as database:
            database.execute(
                "INSERT OR REPLACE INTO uploads VALUES (?, ?, ?)", (digest, name, file)
            )
        return self.folder / file

    def uploads(self) -> dict[str, tuple[str, Path]]:
        """By digest: the name that it was dropped under, and its file."""
        with self._database() as database:
            rows = database.execute("SELECT digest, name, file FROM uploads ORDER BY rowid")
            return {digest: (name, self.folder / file) for digest, name, file in rows}

    @contextlib.contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        """A connection for each use, since requests come on any thread."""
        file = self.folder / DATABASE
        try:
            with contextlib.closing(sqlite3.connect(file, timeout=20)) as database, database:
                database.row_factory = sqlite3.Row
                yield database
        except sqlite3.DatabaseError as error:
            raise InputError(f"{file}: {error}") from error
