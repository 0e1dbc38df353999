"""Reading the generation in use. Polars is imported on demand, since `status` needs none."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from neo4j import ManagedTransaction, Record
from neo4j.exceptions import Neo4jError

from kg.errors import GraphReplacedError, NoGraphError
from kg.info import GraphInfo
from kg.neo4j import state
from kg.neo4j.connection import Connection
from kg.neo4j.examples import Neo4jExamples
from kg.neo4j.server import Neo4jServer
from kg.paths import NOTES
from kg.progress import Progress, unwatched
from kg.store import Dialect

if TYPE_CHECKING:
    import polars as pl

    from kg.own_facts import Change
    from kg.tables import GraphTables

_KNOWN = """UNWIND $names AS name MATCH (a:KgvqaConcept {{name: name}})
    WHERE ({a})[0] IN $generations RETURN collect(name)"""
_HUBS = """MATCH (a:KgvqaConcept) WITH a, {a} AS slot WHERE slot[0] IN $generations
    WITH a, slot ORDER BY slot[2] DESC, slot[1] LIMIT $count RETURN a.name, slot[2]"""
# A record for each concept, because the driver spends far longer on a record than on a value.
_EDGES_AROUND = """UNWIND $names AS name MATCH (a:KgvqaConcept {{name: name}})
    CALL (a) {{
        MATCH (a)-[x WHERE x.kgvqa_generation IN $generations]-(m) WITH x, m, {m} AS slot
        RETURN [collect(startNode(x) = a), collect(type(x)), collect(x.weight), collect(m.name),
            collect(slot[1]), collect(slot[2]){notes}] AS columns
    }}
    RETURN ({a})[1], columns, name"""
_NOTES = "".join(f", collect(coalesce(x.{note}, ''))" for note in NOTES)


class Neo4jGraph:
    dialect = Dialect("KgvqaConcept", "type", " WHERE {}.kgvqa_generation IN $generations")

    def __init__(self, connection: Connection, layers: state.Layers, info: GraphInfo) -> None:
        self.info = info
        self._connection = connection
        self._layers = layers
        parts = {
            "a": layers.record("a"),
            "m": layers.record("m"),
            "notes": _NOTES * bool(info.files),
        }
        self._known, self._hubs, self._edges_around = (
            cypher.format(**parts) for cypher in (_KNOWN, _HUBS, _EDGES_AROUND)
        )

    def query(self, cypher: str, parameters: Mapping[str, Sequence[str]]) -> pl.DataFrame:
        import polars as pl

        columns, records = self._read(cypher, **parameters)
        return pl.DataFrame({name: [record[name] for record in records] for name in columns})

    def known(self, names: Sequence[str]) -> set[str]:
        _, [(found,)] = self._read(self._known, names=names)
        return set(found)

    def edges_around(self, names: Sequence[str]) -> pl.DataFrame:
        import polars as pl

        from kg.tables import EDGE_ENDS

        _, records = self._read(self._edges_around, names=names)
        lists = (
            [[concept_id] * len(ends[0]), [concept] * len(ends[0]), *ends]
            for concept_id, ends, concept in records
        )
        columns = [list(chain.from_iterable(column)) for column in zip(*lists, strict=True)]
        notes = dict.fromkeys(NOTES if self.info.files else (), pl.String())
        return pl.DataFrame(columns, {**EDGE_ENDS, **notes}, orient="col")

    def hubs(self, count: int) -> list[tuple[str, int]]:
        return [(name, degree) for name, degree in self._read(self._hubs, count=count)[1]]

    def close(self) -> None:
        """The driver is shared by the process, and closed when that ends."""

    def _read(self, cypher: str, **parameters: Any) -> tuple[Sequence[str], list[Record]]:
        def work(transaction: ManagedTransaction) -> tuple[Sequence[str], list[Record]]:
            try:
                result = transaction.run(cypher, parameters | self._layers.parameters)
                columns, records = result.keys(), list(result)
            except Neo4jError:
                # A read can trip over what an ingest is removing.
                self._require_current(self._connection.read(state.current))
                raise
            # Nothing is removed before the switch, so if that is still to come, all was there.
            self._require_current(state.current(transaction))
            return columns, records

        return self._connection.read(work)

    def _require_current(self, current: state.Layers) -> None:
        if current != self._layers:
            raise GraphReplacedError


class Neo4jStore:
    def __init__(self, server: Neo4jServer) -> None:
        self._connection = Connection(server)
        self.place = server.place
        self.examples = Neo4jExamples(self._connection)

    def info(self) -> GraphInfo | None:
        return self._connection.read(state.current).info

    def open(self) -> Neo4jGraph:
        layers = self._connection.read(state.current)
        if layers.info is None:
            raise NoGraphError(self.place)
        return Neo4jGraph(self._connection, layers, layers.info)

    def publish(self, tables: GraphTables, progress: Progress = unwatched) -> None:
        from kg.neo4j.writing import publish

        publish(self._connection, tables, lambda facts: facts, progress)

    def own_facts(self) -> pl.DataFrame:
        return self._connection.read(state.own_facts)

    def change_own_facts(self, change: Change, progress: Progress = unwatched) -> None:
        from kg.neo4j.writing import publish

        publish(self._connection, None, change, progress)
