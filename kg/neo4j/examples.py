"""Example photos on a server, as nodes that no ingest of a graph touches."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from neo4j import ManagedTransaction

from kg.examples import FORMAT, ExamplePhoto, require_known_format
from kg.neo4j.connection import Connection

_SCHEMA = Path(__file__).parents[2] / "migrations" / "graph" / f"examples_{FORMAT}.cypher"
_STATE = "MATCH (s:KgvqaState {name: 'examples'}) RETURN s.format, s.version"
_CHANGING = f"""MERGE (s:KgvqaState {{name: 'examples'}})
    SET s.format = {FORMAT}, s.version = randomUUID() WITH s"""
_ALL = "MATCH (e:KgvqaExample) WITH e ORDER BY e.key RETURN " + ", ".join(
    f"e.{field}" for field in ExamplePhoto._fields
)
_WITH_KEYS = "MATCH (e:KgvqaExample) WHERE e.key IN $keys"
_ADD = "UNWIND $rows AS row MERGE (e:KgvqaExample {key: row.key}) SET e += row"


def _rows(cypher: str, transaction: ManagedTransaction, **parameters: Any) -> list[list[Any]]:
    return transaction.run(cypher, parameters).values()


class Neo4jExamples:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._has_schema = False

    def version(self) -> str | None:
        for stored_format, version in self._connection.read(partial(_rows, _STATE)):
            require_known_format(stored_format, self._connection.place)
            return str(version)
        return None

    def all(self) -> list[ExamplePhoto]:
        rows = self._connection.read(partial(_rows, _ALL)) if self.version() else []
        return list(map(ExamplePhoto._make, rows))

    def things(self) -> list[str]:
        cypher = "MATCH (e:KgvqaExample) RETURN collect(DISTINCT e.thing)"
        return list(self._connection.read(partial(_rows, cypher))[0][0])

    def thumbnails(self, keys: Sequence[str]) -> dict[str, bytes]:
        cypher = f"{_WITH_KEYS} RETURN e.key, e.thumbnail"
        return dict(map(tuple, self._connection.read(partial(_rows, cypher, keys=keys))))

    def add(self, examples: Sequence[ExamplePhoto], thumbnails: Sequence[bytes]) -> None:
        pairs = zip(examples, thumbnails, strict=True)
        self._change(_ADD, rows=[each._asdict() | {"thumbnail": jpeg} for each, jpeg in pairs])

    def remove(self, keys: Sequence[str]) -> None:
        self._change(f"{_WITH_KEYS} DETACH DELETE e", keys=keys)

    def _change(self, cypher: str, **parameters: Any) -> None:
        self.version()  # refuses a newer format
        for statement in () if self._has_schema else _SCHEMA.read_text().splitlines():
            self._connection.write(partial(_rows, statement))
        self._has_schema = True
        self._connection.write(partial(_rows, f"{_CHANGING} {cypher}", **parameters))
