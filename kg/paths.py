"""Facts, and chains of them."""

import json
import unicodedata
from typing import Any, NamedTuple, Self

from kg.relations import RELATIONS, is_swapped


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


NOTES = ("wording", "file", "source", "typed")
"""The properties that only a user's facts have. Each is empty where it does not apply.

`typed` is a JSON object with the fields of `Edge` from `head_text` on.
"""


class Edge(NamedTuple):
    """Only a user's fact has the fields after `weight`. The texts are as they were typed."""

    head: str
    relation: str
    tail: str
    weight: float
    wording: str = ""
    file: str = ""
    source: str = ""
    head_text: str = ""
    relation_text: str = ""
    tail_text: str = ""
    sheet: str = ""
    row: int = 0
    column: str = ""
    key_column: str = ""
    """The column that names the head, in a table with a row for each thing."""

    @classmethod
    def stored(cls, head: str, relation: str, tail: str, weight: float, *notes: str) -> Self:
        """`notes` are the `NOTES`, if the graph has any."""
        if notes and notes[-1]:
            return cls(head, relation, tail, weight, *notes[:-1], **json.loads(notes[-1]))  # type: ignore[arg-type]
        return cls(head, relation, tail, weight, *notes[:-1])  # type: ignore[arg-type]

    @classmethod
    def walked(
        cls, start: str, relation: str, end: str, weight: float, forward: bool, *notes: str
    ) -> Self:
        head, tail = (start, end) if forward else (end, start)
        if notes:
            return cls.stored(head, relation, tail, weight, *notes)
        return cls(head, relation, tail, weight)

    @property
    def verb(self) -> str:
        return self.wording or RELATIONS[self.relation].wording

    @property
    def ends(self) -> tuple[str, str]:
        """Head and tail, for people."""
        return self.head_text or spoken(self.head), self.tail_text or spoken(self.tail)

    @property
    def text(self) -> str:
        if not self.file:
            return f"{spoken(self.head)} {self.verb} {spoken(self.tail)}"
        first, second = self.ends[:: -1 if is_swapped(self.relation_text) else 1]
        if self.column:
            return printable(f"{first}, {self.column}: {second}")
        return printable(f"{first} {self.relation_text or self.verb} {second}")

    def to_json(self) -> dict[str, Any]:
        fields = zip(self._fields, self if self.file else self[:4], strict=False)
        return {name: value for name, value in fields if value or name == "weight"}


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
