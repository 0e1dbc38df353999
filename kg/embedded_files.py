"""Writing the files of one generation of the embedded store.

    edges.parquet  ConceptNet's edges, and
    facts.parquet  the user's facts: what the databases are built from, and rebuilt from when
                   ladybug's file format changes
    base.lbug      ConceptNet alone as a database, and
    base.json      its GraphInfo: generations share these, so that a change of facts loads no edge
                   of ConceptNet
    graph.lbug     the database that is searched: a copy of that one, with the facts added

ladybug and Polars are imported where they are used, so that `kgvqa status` needs neither.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from kg.info import GraphInfo
from kg.progress import Progress

if TYPE_CHECKING:
    import ladybug
    import polars as pl

    from kg.tables import GraphTables

FORMAT = 2
EDGES, FACTS, GRAPH = "edges.parquet", "facts.parquet", "graph.lbug"

_BASE, _BASE_INFO = "base.lbug", "base.json"
_SCHEMA = Path(__file__).parents[1] / "migrations" / "graph" / f"embedded_{FORMAT}.cypher"
_SHARED = """UNWIND $names AS name MATCH (a:Concept {name: name})
    RETURN a.name AS name, a.id AS id, a.degree AS degree"""
_SET_DEGREES = "LOAD FROM $rows MATCH (a:Concept {name: name}) SET a.degree = degree"


def database(file: Path, *, read_only: bool, room: int = 0) -> ladybug.Database:
    """`room` is the bytes that a load needs besides."""
    import ladybug

    # Left alone, ladybug maps 8 TB and takes 80% of the memory.
    return ladybug.Database(
        file, read_only=read_only, buffer_pool_size=2**30 + room, max_db_size=2**34
    )


def write_base(folder: Path, base: GraphTables, progress: Progress) -> None:
    base.edges.write_parquet(folder / EDGES, metadata={"source": base.info.source})
    (folder / _BASE_INFO).write_text(json.dumps(asdict(base.info)), encoding="utf-8")
    with _writing(folder / _BASE, base.edges, is_new=True) as connection:
        _load(connection, base, None, progress)


def share_base(folder: Path, generation: Path) -> None:
    for name in (EDGES, _BASE, _BASE_INFO):
        _share(generation / name, folder / name)


def write_graph(folder: Path, facts: pl.DataFrame, progress: Progress) -> GraphInfo | None:
    """On top of the folder's base, if it has one."""

    from kg.own_facts import layer
    from kg.tables import GraphTables

    def shared(names: list[str]) -> pl.DataFrame:
        rows = connection.execute(_SHARED, {"names": names})
        assert not isinstance(rows, list)
        return rows.get_as_pl().cast(GraphTables.CONCEPTS)

    facts.write_parquet(folder / FACTS)
    has_base = (folder / _BASE).exists()
    base = GraphInfo(**json.loads((folder / _BASE_INFO).read_bytes())) if has_base else None
    if facts.is_empty():
        if base:
            _share(folder / _BASE, folder / GRAPH)
        return base
    if base:
        shutil.copyfile(folder / _BASE, folder / GRAPH)
    with _writing(folder / GRAPH, facts, is_new=base is None) as connection:
        own = layer(facts, base, shared)
        _load(connection, own, base, progress)
    return own.info


def _share(file: Path, target: Path) -> None:
    try:
        target.hardlink_to(file)
    except OSError:  # not every file system has links
        shutil.copyfile(file, target)


@contextmanager
def _writing(file: Path, edges: pl.DataFrame, is_new: bool) -> Iterator[ladybug.Connection]:
    import ladybug

    # ladybug aborts the whole process if it cannot write its log.
    needed = 12e6 + 4 * edges.estimated_size() + (0 if is_new else file.stat().st_size)
    if shutil.disk_usage(file.parent).free < needed:
        raise RuntimeError(f"it needs {needed / 1e6:,.0f} MB")
    # A load holds all of a relation's texts in the buffer, several times over.
    room = 10 * int(edges.estimated_size())
    with (
        database(file, read_only=False, room=room) as opened,
        ladybug.Connection(opened) as connection,
    ):
        if is_new:
            connection.execute(_SCHEMA.read_text().splitlines()[0])
        yield connection


def _load(
    connection: ladybug.Connection, layer: GraphTables, below: GraphInfo | None, progress: Progress
) -> None:
    is_new = layer.concepts["id"] >= (below.concepts if below else 0)
    for cypher, chosen in ((_SET_DEGREES, ~is_new), ("COPY Concept FROM $rows", is_new)):
        if chosen.any():
            connection.execute(cypher, {"rows": layer.concepts.filter(chosen).to_arrow()})
    with progress("Edges", len(layer.edges)) as advance:
        for (relation,), edges in layer.edges.group_by("relation", maintain_order=True):
            # Only for relations with edges: an empty table makes ladybug lose two-hop matches.
            if not (below and below.relations.get(str(relation))):
                connection.execute(_SCHEMA.read_text().splitlines()[1].format(relation=relation))
            rows = edges.drop("relation")
            properties = ", ".join(rows.columns[2:])
            connection.execute(
                f"COPY {relation}({properties}) FROM $rows", {"rows": rows.to_arrow()}
            )
            advance(len(edges))
