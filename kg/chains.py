"""Chains of the user's own relations, as Cypher that gives the same walks in every store."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from kg.paths import NOTES, Edge
from kg.store import Dialect, Graph


class Hop(NamedTuple):
    relation: str
    wording: str
    forward: bool = True

    @property
    def inverse(self) -> Self:
        return self._replace(forward=not self.forward)


class Walk(NamedTuple):
    concepts: tuple[str, ...]
    edges: tuple[Edge, ...] = ()

    def text_at(self, position: int) -> str:
        """A concept as it was typed in the fact that leads to it, or from it if it is the first."""
        edge = self.edges[max(position - 1, 0)]
        return edge.ends[edge.tail == self.concepts[position]]

    @property
    def value(self) -> str:
        return self.text_at(len(self.edges))


class Statement(NamedTuple):
    cypher: str
    parameters: dict[str, str]


def statement(
    dialect: Dialect, start: str | None, hops: Sequence[Hop], limit: int | None = None
) -> Statement:
    """With no `start`, it finds every such chain."""
    label = dialect.concept_label
    node = f"n0:{label}" + " {name: $start}" * (start is not None)
    parameters = {} if start is None else {"start": start}
    clauses, columns = [], ["n0.name AS name0"]
    # A clause for each hop, since within one clause Neo4j would not use an edge twice.
    for n, hop in enumerate(hops, 1):
        edge = dialect.edge(f"x{n}", hop.relation)
        arrow = f"-{edge}->" if hop.forward else f"<-{edge}-"
        wanted = f"x{n}.wording = $wording{n}"
        if hop.wording:
            parameters[f"wording{n}"] = hop.wording
        else:
            wanted = f"x{n}.file IS NOT NULL AND {dialect.note(f'x{n}', 'wording')} = ''"
        clauses.append(f"MATCH ({node}){arrow}(n{n}:{label}) WHERE {wanted}")
        columns += [f"n{n}.name AS name{n}", f"x{n}.weight AS weight{n}"]
        columns += [f"{dialect.note(f'x{n}', note)} AS {note}{n}" for note in NOTES[1:]]
        node = f"n{n}"
    ending = f" LIMIT {limit}" if limit else ""
    return Statement(f"{' '.join(clauses)} RETURN {', '.join(columns)}{ending}", parameters)


def walks(graph: Graph, query: Statement, hops: Sequence[Hop]) -> list[Walk]:
    """In the order of the user's rows."""
    found = []
    width = 1 + len(NOTES)
    for start, *cells in graph.query(*query).iter_rows():
        concepts, edges = [start], []
        for n, hop in enumerate(hops):
            end, weight, *notes = cells[n * width : (n + 1) * width]
            edges.append(
                Edge.walked(
                    concepts[-1], hop.relation, end, weight, hop.forward, hop.wording, *notes
                )
            )
            concepts.append(end)
        found.append(Walk(tuple(concepts), tuple(edges)))
    found.sort(key=lambda x: ([(e.file, e.sheet, e.row) for e in x.edges], x.concepts))
    return found
