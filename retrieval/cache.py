"""Results on disk, under keys that name everything they depend on."""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from kg.errors import UnavailableError
from kg.files import is_read_only
from kg.progress import Progress, unwatched

_KEYS_PER_QUERY = 900
_NOT_DAMAGE = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class Cache:
    """A damaged entry or file is computed again. One that may not be written is only read.

    With `most_entries`, the oldest make way for new ones.
    """

    def __init__(
        self, path: Path, progress: Progress = unwatched, most_entries: int | None = None
    ) -> None:
        self._path = path
        self._progress = progress
        self._most_entries = most_entries

    def fill[T](
        self,
        items: Sequence[T],
        key: Callable[[T], str],
        compute: Callable[[list[T]], Iterable[bytes]],
        *,
        chunk: int,
        description: str,
    ) -> list[bytes]:
        """Return each item's value. Missing ones are saved by the chunk, so a rerun resumes.

        An empty value is returned, but not saved.
        """
        keys = [key(item) for item in items]
        distinct = dict(zip(keys, items, strict=True))
        values = self._read(sorted(distinct))
        missing = [name for name in distinct if name not in values]
        progress = self._progress if len(missing) > chunk else unwatched
        with progress(description, len(missing)) as advance:
            for part in chunks(missing, chunk):
                rows = list(zip(part, compute([distinct[name] for name in part]), strict=True))
                self._write([(name, value) for name, value in rows if value])
                values.update(rows)
                advance(len(part))
        return [values[name] for name in keys]

    def _read(self, keys: Sequence[str]) -> dict[str, bytes]:
        values: dict[str, bytes] = {}
        if self._path.exists():
            with self._faults_handled(), closing(self._connect()) as database:
                for part in chunks(keys, _KEYS_PER_QUERY):
                    query = f"SELECT * FROM entries WHERE key IN ({','.join('?' * len(part))})"
                    for key, value, checksum in database.execute(query, part):
                        if _checksum(key, value) == checksum:
                            values[key] = value
        return values

    def _write(self, rows: Sequence[tuple[str, bytes]]) -> None:
        if is_read_only(self._path):
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._faults_handled(), closing(self._connect()) as database, database:
            checked = ((key, value, _checksum(key, value)) for key, value in rows)
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", checked)
            if self._most_entries:
                oldest = "DELETE FROM entries WHERE rowid <= (SELECT max(rowid) FROM entries) - ?"
                database.execute(oldest, [self._most_entries])

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path, timeout=60)
        try:
            database.execute("CREATE TABLE IF NOT EXISTS entries(key TEXT PRIMARY KEY, value, crc)")
        except BaseException:
            database.close()
            raise
        return database

    @contextmanager
    def _faults_handled(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, ValueError, TypeError) as error:  # damaged rows have any type
            if is_read_only(self._path):
                return
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _NOT_DAMAGE:
                raise UnavailableError(
                    f"The cache {self._path} cannot be used ({error}). Check that the disk has "
                    "room, or delete the file: it holds nothing that cannot be computed again."
                ) from error
            self._path.unlink(missing_ok=True)


def _checksum(key: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key.encode()))


def chunks[T](items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
