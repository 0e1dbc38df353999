"""The embedded store: immutable ladybug files, and a pointer to the one in use.

    current.json     format, generation and GraphInfo
    GENERATION/      the graph, as `embedded_files` writes it
    examples.sqlite  the user's example photos

ladybug and Polars are imported where they are used, so that `kgvqa status` needs neither.
"""

import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict
from functools import cached_property, partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from kg.embedded_examples import EmbeddedExamples
from kg.embedded_files import (
    EDGES,
    FACTS,
    FORMAT,
    GRAPH,
    database,
    share_base,
    write_base,
    write_graph,
)
from kg.errors import NoGraphError, UnavailableError
from kg.files import PARTIAL, is_read_only, locked, replace_text, staged
from kg.info import GraphInfo
from kg.paths import NOTES
from kg.progress import Progress, unwatched
from kg.store import Dialect

if TYPE_CHECKING:
    import ladybug
    import polars as pl

    from kg.own_facts import Change
    from kg.tables import GraphTables

_REMEDY = "Run `kgvqa ingest conceptnet` to build it again."
_MANY_NAMES = 8  # a query for a list takes as long to plan as this many single ones
_NAMES_PER_QUERY = 512  # the result has to fit in ladybug's buffer
_KNOWN = "UNWIND $names AS name MATCH (a:Concept {name: name}) RETURN a.name"
_HUBS = "MATCH (a:Concept) RETURN a.name, a.degree ORDER BY a.degree DESC, a.id LIMIT $count"
_EDGES_AROUND = """MATCH (a:Concept){hop}(m:Concept) WHERE a.name {{match}} $names
    RETURN a.id AS concept_id, a.name AS concept,
        {forward} AS forward, label(x) AS relation, x.weight AS weight,
        m.name AS neighbour, m.id AS neighbour_id, m.degree AS degree{notes}"""
_GENERATION = re.compile(rf"\.?[0-9a-f]{{32}}({PARTIAL})?")


def _execute(connection: ladybug.Connection, cypher: str, **values: object) -> ladybug.QueryResult:
    try:
        result = connection.execute(cypher, values)
    except RuntimeError as error:
        raise UnavailableError(
            f"The embedded graph could not answer ({error}). If it is out of memory, ask "
            f"about fewer entities; if not, it is damaged. {_REMEDY}"
        ) from error
    assert not isinstance(result, list)
    return result


class EmbeddedGraph:
    def __init__(self, folder: Path, info: GraphInfo) -> None:
        import ladybug

        self.info = info
        self._database = database(folder / GRAPH, read_only=True)
        self._connection = ladybug.Connection(self._database)
        self.dialect = Dialect("Concept", "label", stored_notes=self._stored_notes())
        notes = "".join(f", {self.dialect.note('x', x)} AS {x}" for x in NOTES if info.files)
        self._edges_around = " UNION ALL ".join(
            _EDGES_AROUND.format(hop=hop, forward=forward, notes=notes)
            for hop, forward in (("-[x]->", "true"), ("<-[x]-", "false"))
        )

    def query(self, cypher: str, parameters: Mapping[str, Sequence[str]]) -> pl.DataFrame:
        values = {k: v if isinstance(v, str) else list(v) for k, v in parameters.items()}
        with _execute(self._connection, cypher, **values) as result:
            return result.get_as_pl()

    def known(self, names: Sequence[str]) -> set[str]:
        with _execute(self._connection, _KNOWN, names=list(names)) as result:
            return {name for (name,) in result}

    def edges_around(self, names: Sequence[str]) -> pl.DataFrame:
        import polars as pl
        import pyarrow as pa

        from kg.tables import EDGE_ENDS

        is_few, tables = len(names) < _MANY_NAMES, []
        cypher = self._edges_around.format(match="=" if is_few else "IN")
        for part in names if is_few else map(list, batched(names, _NAMES_PER_QUERY, strict=False)):
            with _execute(self._connection, cypher, names=part) as result:
                tables.append(result.get_as_arrow(chunk_size=-1))
        return pl.DataFrame(pa.concat_tables(tables).combine_chunks()).cast(EDGE_ENDS)

    def hubs(self, count: int) -> list[tuple[str, int]]:
        with _execute(self._connection, _HUBS, count=count) as result:
            return result.get_as_pl().rows()

    def close(self) -> None:
        self._connection.close()
        self._database.close()

    def _stored_notes(self) -> tuple[str, ...]:
        """A database of format 1 lacks `typed`, and may be where it cannot be written again."""
        relation = next((name for name, count in self.info.relations.items() if count), None)
        if not (self.info.files and relation):
            return ()
        with _execute(self._connection, f"CALL table_info('{relation}') RETURN name") as result:
            return tuple(name for (name,) in result if name in NOTES)


class EmbeddedStore:
    def __init__(self, folder: Path) -> None:
        self.place = f"the embedded store {folder}"
        self.examples = EmbeddedExamples(folder / "examples.sqlite")
        self._folder = folder
        self._pointer = folder / "current.json"
        self._writing = folder / "write.lock"

    def info(self) -> GraphInfo | None:
        return current[1] if (current := self._current()) else None

    def open(self) -> EmbeddedGraph:
        try:
            return self._open_current()
        except RuntimeError as error:
            if is_read_only(self._writing):
                raise UnavailableError(
                    f"The graph in {self._folder} cannot be opened ({error}). Use it once with the "
                    "right to write there, which rebuilds it."
                ) from error
            with locked(self._writing):
                self._rebuild(self.own_facts(), unwatched)
            return self._open_current()

    def publish(self, tables: GraphTables, progress: Progress = unwatched) -> None:
        with locked(self._writing):
            self._write(
                partial(write_base, base=tables, progress=progress), self.own_facts(), progress
            )

    def own_facts(self) -> pl.DataFrame:
        with self._switching:
            current = self._current()
            return _own_facts_in(current[0] if current else self._folder)

    def change_own_facts(self, change: Change, progress: Progress = unwatched) -> None:
        with locked(self._writing):
            facts = change(self.own_facts())
            # The base may be missing, damaged or from another ladybug. Rebuilding mends all that.
            with suppress(OSError, ValueError, TypeError, UnavailableError):
                if current := self._current():
                    return self._write(partial(share_base, generation=current[0]), facts, progress)
            return self._rebuild(facts, progress)

    @cached_property
    def _switching(self) -> AbstractContextManager[object]:
        """Held briefly, so that a generation is not removed between being named and opened."""
        lock = self._folder / "switch.lock"
        return nullcontext() if is_read_only(lock) else FileLock(lock)

    def _rebuild(self, facts: pl.DataFrame, progress: Progress) -> None:
        from kg.own_facts import ALONE

        base = None
        if current := self._current():
            generation, info = current
            if info.source != ALONE or (generation / EDGES).exists():
                base = _base_in(generation, info.source)
        put_base = partial(write_base, base=base, progress=progress) if base else lambda _: None
        self._write(put_base, facts, progress)

    def _write(
        self, put_base: Callable[[Path], object], facts: pl.DataFrame, progress: Progress
    ) -> None:
        from polars.exceptions import PolarsError

        generation = self._folder / uuid.uuid4().hex
        try:
            with staged(generation) as staging:
                put_base(staging)
                info = write_graph(staging, facts, progress)
        except (RuntimeError, PolarsError) as error:
            raise UnavailableError(
                f"The graph could not be written to {self._folder} ({error}). "
                "Check that the disk has room; the old graph is untouched."
            ) from error
        with self._switching:
            if info:
                self._point_at(generation, info)
            else:
                self._pointer.unlink(missing_ok=True)
            for old in self._folder.iterdir():
                if _GENERATION.fullmatch(old.name) and not (info and old == generation):
                    # These first: what is left must not be taken for a graph to recover.
                    for table in (EDGES, FACTS):
                        (old / table).unlink(missing_ok=True)
                    shutil.rmtree(old, ignore_errors=True)

    def _point_at(self, generation: Path, info: GraphInfo) -> None:
        pointer = {"format": FORMAT, "generation": generation.name, "graph": asdict(info)}
        replace_text(self._pointer, json.dumps(pointer))

    def _current(self) -> tuple[Path, GraphInfo] | None:
        if (named := self._named()) or not self._folder.exists():
            return named
        with self._switching:
            return self._named() or self._recovered()

    def _named(self) -> tuple[Path, GraphInfo] | None:
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            pointer: dict[str, Any] = json.loads(self._pointer.read_bytes())
            if pointer["format"] > FORMAT:
                raise UnavailableError(
                    f"{self._folder} was written by a newer kgvqa. Upgrade kgvqa."
                )
            if (generation := self._folder / pointer["generation"]).is_dir():
                return generation, GraphInfo(**pointer["graph"])
        return None

    def _recovered(self) -> tuple[Path, GraphInfo] | None:
        """The newest generation, for when the pointer is lost or damaged."""
        files = [f for table in (EDGES, FACTS) for f in self._folder.glob(f"[!.]*/{table}")]
        if not (files := [file for file in files if _GENERATION.fullmatch(file.parent.name)]):
            return None
        from kg.own_facts import joined_info

        generation = max(files, key=os.path.getmtime).parent
        base = _base_in(generation) if (generation / EDGES).exists() else None
        if not (info := joined_info(base, _own_facts_in(generation))):
            return None
        if not is_read_only(self._pointer):
            self._point_at(generation, info)
        return generation, info

    def _open_current(self) -> EmbeddedGraph:
        if not self._folder.exists():
            raise NoGraphError(self.place)
        with self._switching:
            if not (current := self._current()):
                raise NoGraphError(self.place)
            return EmbeddedGraph(*current)


def _base_in(generation: Path, source: str | None = None) -> GraphTables:
    import polars as pl

    from kg.tables import GraphTables

    edges = _table(generation / EDGES, "Delete it, and run `kgvqa ingest conceptnet` again.")
    if source is None:
        with (generation / EDGES).open("rb") as file:
            source = pl.read_parquet_metadata(file).get("source", "ConceptNet")
    return GraphTables.from_edges(edges, source)


def _own_facts_in(generation: Path) -> pl.DataFrame:
    import polars as pl

    from kg.own_facts import SCHEMA, migrated

    remedy = "Delete it, and load your files again with `kgvqa ingest facts`."
    if not (generation / FACTS).exists():
        return pl.DataFrame(schema=SCHEMA)
    return migrated(_table(generation / FACTS, remedy))


def _table(file: Path, remedy: str) -> pl.DataFrame:
    import polars as pl

    from kg.tables import RELATION_TYPE

    try:
        return pl.read_parquet(file.read_bytes()).cast({"relation": RELATION_TYPE})
    except (OSError, pl.exceptions.PolarsError) as error:
        raise UnavailableError(f"{file} is damaged. {remedy}") from error
