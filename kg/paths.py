"""Facts, and chains of them."""

from typing import Any, NamedTuple, Self

from kg.relations import RELATIONS


def spoken(concept: str) -> str:
    return concept.replace("_", " ")


class Edge(NamedTuple):
    head: str
    relation: str
    tail: str
    weight: float

    @classmethod
    def walked(cls, start: str, relation: str, end: str, weight: float, forward: bool) -> Self:
        return cls(start, relation, end, weight) if forward else cls(end, relation, start, weight)

    @property
    def text(self) -> str:
        return f"{spoken(self.head)} {RELATIONS[self.relation].wording} {spoken(self.tail)}"


class GraphPath(NamedTuple):
    """`concepts` ends at an image entity. Each edge keeps its true direction."""

    concepts: tuple[str, ...]
    edges: tuple[Edge, ...]
    score: float

    @property
    def text(self) -> str:
        return "; ".join(edge.text for edge in self.edges)

    def to_json(self) -> dict[str, Any]:
        return {
            "concepts": list(self.concepts),
            "edges": [edge._asdict() for edge in self.edges],
            "score": self.score,
            "text": self.text,
        }
