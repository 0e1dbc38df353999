"""Reading the generation in use. Polars is imported on demand, since `status` needs none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from neo4j import ManagedTransaction, Record
from neo4j.exceptions import Neo4jError

from kg.errors import GraphReplacedError, NoGraphError
from kg.neo4j import state
from kg.neo4j.connection import Connection
from kg.neo4j.server import Neo4jServer
from kg.progress import Progress, unwatched
from kg.store import Dialect, GraphInfo

if TYPE_CHECKING:
    import polars as pl

    from kg.tables import GraphTables

_KNOWN = """UNWIND $names AS name MATCH (a:KgvqaConcept {name: name})
    WHERE a[$slot][0] = $generation RETURN collect(name)"""
_HUBS = """MATCH (a:KgvqaConcept) WITH a, a[$slot] AS slot WHERE slot[0] = $generation
    WITH a, slot ORDER BY slot[2] DESC, slot[1] LIMIT $count RETURN a.name, slot[2]"""
# A record for each concept, because the driver spends far longer on a record than on a value.
_EDGES_AROUND = """UNWIND $names AS name MATCH (a:KgvqaConcept {name: name})
    CALL (a) {
        MATCH (a)-[x {kgvqa_generation: $generation}]-(m) WITH x, m, m[$slot] AS slot
        RETURN collect(startNode(x) = a) AS forward, collect(type(x)) AS relation,
            collect(x.weight) AS weight, collect(m.name) AS neighbour,
            collect(slot[1]) AS neighbour_id, collect(slot[2]) AS degree
    }
    RETURN a[$slot][1] AS concept_id, forward, relation, weight, neighbour, neighbour_id, degree,
        name AS concept"""


class Neo4jGraph:
    dialect = Dialect("KgvqaConcept", "type", " {kgvqa_generation: $generation}")

    def __init__(self, connection: Connection, generation: state.Generation) -> None:
        self.info = generation.info
        self._connection = connection
        self._generation = generation

    def query(self, cypher: str, parameters: Mapping[str, Sequence[str]]) -> pl.DataFrame:
        import polars as pl

        columns, records = self._read(cypher, **parameters)
        return pl.DataFrame({name: [record[name] for record in records] for name in columns})

    def known(self, names: Sequence[str]) -> set[str]:
        _, [(found,)] = self._read(_KNOWN, names=names)
        return set(found)

    def edges_around(self, names: Sequence[str]) -> pl.DataFrame:
        import polars as pl

        from kg.tables import EDGE_ENDS

        _, records = self._read(_EDGES_AROUND, names=names)
        lists = (
            [[concept_id] * len(ends[0]), *ends, [concept] * len(ends[0])]
            for concept_id, *ends, concept in records
        )
        columns = [list(chain.from_iterable(column)) for column in zip(*lists, strict=True)]
        return pl.DataFrame(columns, EDGE_ENDS, orient="col")

    def hubs(self, count: int) -> list[tuple[str, int]]:
        return [(name, degree) for name, degree in self._read(_HUBS, count=count)[1]]

    def close(self) -> None:
        """The driver is shared by the process, and closed when that ends."""

    def _read(self, cypher: str, **parameters: Any) -> tuple[Sequence[str], list[Record]]:
        number, slot, _ = self._generation

        def work(transaction: ManagedTransaction) -> tuple[Sequence[str], list[Record]]:
            try:
                result = transaction.run(cypher, parameters, generation=number, slot=slot)
                columns, records = result.keys(), list(result)
            except Neo4jError:
                # A read can trip over what an ingest is removing.
                self._require_current(self._connection.read(state.current))
                raise
            # Nothing is removed before the switch, so if that is still to come, all was there.
            self._require_current(state.current(transaction))
            return columns, records

        return self._connection.read(work)

    def _require_current(self, current: state.Generation | None) -> None:
        if current != self._generation:
            raise GraphReplacedError


class Neo4jStore:
    def __init__(self, server: Neo4jServer) -> None:
        self._connection = Connection(server)
        self.place = server.place

    def info(self) -> GraphInfo | None:
        generation = self._connection.read(state.current)
        return generation.info if generation else None

    def open(self) -> Neo4jGraph:
        if (generation := self._connection.read(state.current)) is None:
            raise NoGraphError(self.place)
        return Neo4jGraph(self._connection, generation)

    def publish(self, tables: GraphTables, progress: Progress = unwatched) -> None:
        from kg.neo4j.writing import publish

        publish(self._connection, tables, progress)
