"""Facts, and chains of them."""

import unicodedata
from typing import Any, NamedTuple, Self

from kg.relations import RELATIONS


def spoken(concept: str) -> str:
    return concept.replace("_", " ")


def printable(text: str) -> str:
    """On one line, with single spaces and no control character."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else " " * c.isspace() for c in text)
    return " ".join(text.split())


def concept_name(text: str) -> str:
    # NFC, since NFKC would turn 10² into 102.
    folded = unicodedata.normalize("NFC", text).lower().replace("’", "'")
    return printable(spoken(folded)).replace(" ", "_")


NOTES = ("wording", "file", "source")
"""The properties that only a user's facts have. Each is empty where it does not apply."""


class Edge(NamedTuple):
    """Only a user's fact has a `file`, and may have a `wording` and a `source`."""

    head: str
    relation: str
    tail: str
    weight: float
    wording: str = ""
    file: str = ""
    source: str = ""

    @classmethod
    def walked(
        cls, start: str, relation: str, end: str, weight: float, forward: bool, *notes: str
    ) -> Self:
        head, tail = (start, end) if forward else (end, start)
        return cls(head, relation, tail, weight, *notes)

    @property
    def verb(self) -> str:
        return self.wording or RELATIONS[self.relation].wording

    @property
    def text(self) -> str:
        return f"{spoken(self.head)} {self.verb} {spoken(self.tail)}"

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in zip(self._fields, self, strict=True) if value != ""}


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
            "edges": [edge.to_json() for edge in self.edges],
            "score": self.score,
            "text": self.text,
        }
