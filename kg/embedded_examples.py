"""The embedded store's example photos, in one SQLite file."""

import json
import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from kg.errors import UnavailableError
from kg.examples import FORMAT, ExamplePhoto, require_known_format

_SCHEMA = Path(__file__).parents[1] / "migrations" / "graph" / f"examples_{FORMAT}.sql"
_IN_KEYS = "WHERE key IN (SELECT value FROM json_each(?))"


class EmbeddedExamples:
    def __init__(self, file: Path) -> None:
        self._file = file

    def version(self) -> str | None:
        return next((version for (version,) in self._rows("SELECT version FROM state")), None)

    def all(self) -> list[ExamplePhoto]:
        return list(map(ExamplePhoto._make, self._rows("SELECT * FROM examples ORDER BY key")))

    def things(self) -> list[str]:
        return [thing for (thing,) in self._rows("SELECT DISTINCT thing FROM examples")]

    def thumbnails(self, keys: Sequence[str]) -> dict[str, bytes]:
        return dict(self._rows(f"SELECT key, jpeg FROM thumbnails {_IN_KEYS}", json.dumps(keys)))

    def add(self, examples: Sequence[ExamplePhoto], thumbnails: Sequence[bytes]) -> None:
        pairs = zip((each.key for each in examples), thumbnails, strict=True)
        with self._changing() as database:
            database.executemany("REPLACE INTO examples VALUES (?, ?, ?, ?, ?, ?, ?)", examples)
            database.executemany("REPLACE INTO thumbnails VALUES (?, ?)", pairs)

    def remove(self, keys: Sequence[str]) -> None:
        with self._changing() as database:
            for table in ("examples", "thumbnails"):
                database.execute(f"DELETE FROM {table} {_IN_KEYS}", [json.dumps(keys)])

    def _rows(self, sql: str, *values: str) -> list[Any]:
        if not self._file.exists():
            return []
        with self._connected() as (database, stored_format):
            return database.execute(sql, values).fetchall() if stored_format else []

    @contextmanager
    def _changing(self) -> Iterator[sqlite3.Connection]:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with self._connected() as (database, stored_format), database:
            if not stored_format:
                database.executescript(_SCHEMA.read_text())
            # A removed thumbnail must not linger in the file.
            database.execute("PRAGMA secure_delete = ON")
            database.execute("REPLACE INTO state VALUES (1, ?)", [uuid.uuid4().hex])
            yield database

    @contextmanager
    def _connected(self) -> Iterator[tuple[sqlite3.Connection, int]]:
        try:
            with closing(sqlite3.connect(self._file, timeout=60)) as database:
                (stored_format,) = database.execute("PRAGMA user_version").fetchone()
                require_known_format(stored_format, str(self._file))
                yield database, stored_format
        except sqlite3.Error as error:
            raise UnavailableError(
                f"{self._file} cannot be used ({error}). Check the disk's room and your rights. "
                "If the file is damaged, delete it and ingest your examples again."
            ) from error
