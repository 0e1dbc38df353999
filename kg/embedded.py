"""The embedded store: immutable ladybug files, and a pointer to the one in use.

    current.json              format, generation and GraphInfo
    GENERATION/graph.lbug     the database
    GENERATION/edges.parquet  the same edges, to rebuild it when ladybug's file format changes

ladybug and Polars are imported where they are used, so that `kgvqa status` needs neither.
"""

from __future__ import annotations

import json
import shutil
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from kg.errors import KgvqaError
from kg.files import replace_text, staged
from kg.store import GraphInfo

if TYPE_CHECKING:
    import ladybug
    import polars as pl

    from kg.tables import GraphTables

FORMAT = 1
_SCHEMA = Path(__file__).parents[1] / "migrations" / "graph" / f"embedded_{FORMAT}.cypher"
_REMEDY = "Run `kgvqa ingest conceptnet` to build it again."
# ladybug tests every concept against an IN list, and scans every edge for an UNWIND.
_LONGEST_IN_LIST = 256


def _database(folder: Path, *, read_only: bool) -> ladybug.Database:
    import ladybug

    # Left alone, ladybug maps 8 TB and takes 80% of the memory.
    return ladybug.Database(
        folder / "graph.lbug", read_only=read_only, buffer_pool_size=2**30, max_db_size=2**32
    )


class EmbeddedGraph:
    def __init__(self, folder: Path, info: GraphInfo) -> None:
        import ladybug

        self.info = info
        self._database = _database(folder, read_only=True)
        self._connection = ladybug.Connection(self._database)

    def relation_of(self, edge: str) -> str:
        return f"label({edge})"

    def match_from(self, pattern: str, count: int) -> str:
        if count <= _LONGEST_IN_LIST and "-[" in pattern:
            return f"MATCH {pattern} WHERE a.name IN $names"
        return f"UNWIND $names AS wanted MATCH {pattern} WHERE a.name = wanted"

    def query(self, cypher: str, parameters: Mapping[str, Sequence[str]]) -> pl.DataFrame:
        result = self._connection.execute(cypher, {k: list(v) for k, v in parameters.items()})
        assert not isinstance(result, list)
        with result:
            return result.get_as_pl()

    def close(self) -> None:
        self._connection.close()
        self._database.close()


class EmbeddedStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pointer = folder / "current.json"
        self._writing = FileLock(folder / "write.lock")
        # Held briefly, so that a generation is not removed between being named and being opened.
        self._switching = FileLock(folder / "switch.lock")

    def info(self) -> GraphInfo | None:
        return self._current()[1] if self._pointer.exists() else None

    def open(self) -> EmbeddedGraph:
        if not self._pointer.exists():
            raise KgvqaError("There is no graph yet. Run `kgvqa ingest conceptnet` first.")
        try:
            return self._open_current()
        except RuntimeError:
            self._rebuild()
            return self._open_current()

    def publish(self, tables: GraphTables) -> None:
        generation = self._folder / uuid.uuid4().hex
        pointer = {"format": FORMAT, "generation": generation.name, "graph": asdict(tables.info)}
        with self._writing:
            try:
                with staged(generation) as staging:
                    _write_generation(staging, tables)
            except RuntimeError as error:
                raise KgvqaError(
                    f"The graph could not be written to {self._folder} ({error}). "
                    "Check that the disk has room; the old graph is untouched."
                ) from error
            with self._switching:
                replace_text(self._pointer, json.dumps(pointer))
                for old in self._folder.iterdir():
                    if old.is_dir() and old != generation:
                        shutil.rmtree(old, ignore_errors=True)

    def _current(self) -> tuple[Path, GraphInfo]:
        try:
            pointer: dict[str, Any] = json.loads(self._pointer.read_bytes())
            if pointer["format"] > FORMAT:
                raise KgvqaError(f"{self._folder} was written by a newer kgvqa. Upgrade kgvqa.")
            return self._folder / pointer["generation"], GraphInfo(**pointer["graph"])
        except (ValueError, KeyError, TypeError) as error:
            raise KgvqaError(f"{self._pointer} is damaged. {_REMEDY}") from error

    def _open_current(self) -> EmbeddedGraph:
        with self._switching:
            return EmbeddedGraph(*self._current())

    def _rebuild(self) -> None:
        import polars as pl

        from kg.tables import GraphTables

        with self._writing:
            generation, info = self._current()
            try:
                edges = pl.read_parquet((generation / "edges.parquet").read_bytes())
            except (OSError, pl.exceptions.PolarsError) as error:
                raise KgvqaError(f"The graph in {self._folder} is damaged. {_REMEDY}") from error
            self.publish(GraphTables.from_facts(edges, info.source))


def _write_generation(folder: Path, tables: GraphTables) -> None:
    import ladybug

    tables.edges.write_parquet(folder / "edges.parquet")
    with _database(folder, read_only=False) as database, ladybug.Connection(database) as connection:
        connection.execute(_SCHEMA.read_text())
        connection.execute("COPY Concept FROM $rows", {"rows": tables.concepts.to_arrow()})
        for (relation,), edges in tables.edges.group_by("relation", maintain_order=True):
            rows = edges.drop("relation").to_arrow()
            connection.execute(f"COPY {relation} FROM $rows", {"rows": rows})
