"""Results on disk, under keys that name everything they depend on."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

from kg.errors import UnavailableError
from kg.progress import Progress, unwatched

T = TypeVar("T")

_KEYS_PER_QUERY = 900


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class Cache:
    def __init__(self, path: Path, progress: Progress = unwatched) -> None:
        self._path = path
        self._progress = progress

    def fill(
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
        with self._connect() as database:
            values: dict[str, bytes] = {}
            for part in chunks(sorted(distinct), _KEYS_PER_QUERY):
                slots = ",".join("?" * len(part))
                values.update(database.execute(f"SELECT * FROM cache WHERE key IN ({slots})", part))
            missing = [name for name in distinct if name not in values]
            progress = self._progress if len(missing) > chunk else unwatched
            with progress(description, len(missing)) as advance:
                for part in chunks(missing, chunk):
                    rows = list(zip(part, compute([distinct[name] for name in part]), strict=True))
                    kept = [(name, value) for name, value in rows if value]
                    with database:
                        database.executemany("INSERT OR REPLACE INTO cache VALUES (?, ?)", kept)
                    values.update(rows)
                    advance(len(part))
        return [values[name] for name in keys]

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self._path, timeout=60)) as database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS cache(key TEXT PRIMARY KEY, value BLOB)"
                )
                yield database
        except sqlite3.Error as error:
            raise UnavailableError(
                f"The cache {self._path} cannot be used ({error}). Check that the disk has room, "
                "or delete the file: it holds nothing that cannot be computed again."
            ) from error


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
