"""What a graph database has to provide. Searching is built on this in `kg.search`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import polars as pl

    from kg.tables import GraphTables


@dataclass(frozen=True, kw_only=True, slots=True)
class GraphInfo:
    version: str
    """A digest of the edges: equal graphs have equal versions."""
    source: str
    concepts: int
    edges: int
    relations: dict[str, int]


class Graph(Protocol):
    """One generation of the graph, which never changes while it is open."""

    @property
    def info(self) -> GraphInfo: ...

    def relation_of(self, edge: str) -> str:
        """Cypher for the relationship type of the variable `edge`."""

    def match_from(self, pattern: str, count: int) -> str:
        """Cypher that matches `pattern` with its node `a` among the `count` concepts `$names`."""

    def query(self, cypher: str, parameters: Mapping[str, Sequence[str]]) -> pl.DataFrame: ...

    def close(self) -> None: ...


class GraphStore(Protocol):
    def info(self) -> GraphInfo | None:
        """Describe the graph in use, if there is one, without opening it."""

    def open(self) -> Graph: ...

    def publish(self, tables: GraphTables) -> None:
        """Replace the graph. Readers see the old one until the new one is complete."""
