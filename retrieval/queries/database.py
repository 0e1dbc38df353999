"""The walks of the user's facts, with a bounded cache for one version of the graph."""

from collections import OrderedDict

from kg import chains
from kg.chains import Hop, Statement, Walk
from kg.store import Graph

_MAX_CACHED_WALKS = 200_000


class Database:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._recent: OrderedDict[object, tuple[Statement, list[Walk]]] = OrderedDict()
        self._cached = 0

    def walks(
        self, start: str | None, hops: tuple[Hop, ...], limit: int | None = None
    ) -> tuple[Statement, list[Walk]]:
        key = start, hops, limit
        if key not in self._recent:
            statement = chains.statement(self._graph.dialect, start, hops, limit)
            self._recent[key] = statement, chains.walks(self._graph, statement, hops)
            self._cached += 1 + len(self._recent[key][1])
        self._recent.move_to_end(key)
        found = self._recent[key]
        while self._cached > _MAX_CACHED_WALKS:
            self._cached -= 1 + len(self._recent.popitem(last=False)[1][1])
        return found

    def neighbours(self, name: str, relation: str) -> set[str]:
        """By one of the 17 relations, in either direction, ConceptNet's facts included."""
        if not self._graph.info.relations.get(relation):
            return set()
        label, edge = self._graph.dialect.concept_label, self._graph.dialect.edge("x", relation)
        cypher = f"MATCH (:{label} {{name: $name}})-{edge}-(b:{label}) RETURN b.name AS name"
        return set(self._graph.query(cypher, {"name": name})["name"])
