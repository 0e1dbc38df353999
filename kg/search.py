"""The Cypher that every store runs.

Each pattern has a direction, because ladybug reports an undirected match as starting wherever
the search did, which would reverse facts.
"""

from collections.abc import Collection, Iterator
from itertools import pairwise, product

import polars as pl

from kg.paths import Edge
from kg.store import Graph
from kg.tables import RELATION_TYPE


def _hop(edge: str, forward: bool) -> str:
    return f"-[{edge}]->" if forward else f"<-[{edge}]-"


def known_concepts(graph: Graph, names: Collection[str]) -> set[str]:
    if not names:
        return set()
    cypher = f"{graph.match_from('(a:Concept)', len(names))} RETURN a.name AS name"
    return set(graph.query(cypher, {"names": sorted(names)})["name"])


def edges_around(graph: Graph, names: Collection[str]) -> pl.DataFrame:
    """Every edge that touches one of `names` (not empty), seen from that concept.

    `forward` is true where `concept` is the edge's head. Rows are sorted by concept and
    neighbour, with the edge to cite for a pair first.
    """
    halves = []
    for forward in (True, False):
        pattern = f"(a:Concept){_hop('x', forward)}(m:Concept)"
        cypher = f"""{graph.match_from(pattern, len(names))}
            RETURN a.name AS concept, a.id AS concept_id, {graph.relation_of("x")} AS relation,
                x.weight AS weight, m.name AS neighbour, m.id AS neighbour_id, m.degree AS degree"""
        rows = graph.query(cypher, {"names": sorted(names)})
        halves.append(rows.cast({"relation": RELATION_TYPE}).with_columns(forward=forward))
    return _heaviest_first(pl.concat(halves), ["concept_id", "neighbour_id"], [""])


def walks(
    graph: Graph, question: Collection[str], image: Collection[str]
) -> Iterator[tuple[tuple[str, ...], tuple[Edge, ...]]]:
    """The literal search: each run of two or three distinct concepts from `question` to `image`.

    Each comes with the heaviest edge of each hop.
    """
    parameters = {"question": sorted(question), "image": sorted(image)}
    ends = "a.name IN $question AND b.name IN $image AND a.name <> b.name"
    first = f"""a.name AS start, b.name AS `end`,
        {graph.relation_of("x")} AS relation1, x.weight AS weight1"""
    second = f"m.name AS middle, {graph.relation_of('y')} AS relation2, y.weight AS weight2"
    found = []
    for forward1 in (True, False):
        cypher = f"MATCH (a:Concept){_hop('x', forward1)}(b:Concept) WHERE {ends} RETURN {first}"
        found.append(graph.query(cypher, parameters).with_columns(forward1=forward1))
    for forward1, forward2 in product((True, False), repeat=2):
        pattern = f"(a:Concept){_hop('x', forward1)}(m:Concept){_hop('y', forward2)}(b:Concept)"
        rows = graph.query(f"MATCH {pattern} WHERE {ends} RETURN {first}, {second}", parameters)
        found.append(rows.with_columns(forward1=forward1, forward2=forward2))
    rows = pl.concat(found, how="diagonal")
    rows = rows.cast({"relation1": RELATION_TYPE, "relation2": RELATION_TYPE})
    concepts = ["start", "middle", "end"]
    rows = _heaviest_first(rows, concepts, ["1", "2"]).unique(concepts, keep="first")
    for row in rows.iter_rows(named=True):
        names = tuple(row[column] for column in concepts if row[column] is not None)
        edges = (
            Edge.walked(start, row[f"relation{n}"], end, row[f"weight{n}"], row[f"forward{n}"])
            for n, (start, end) in enumerate(pairwise(names), 1)
        )
        yield names, tuple(edges)


def _heaviest_first(rows: pl.DataFrame, groups: list[str], hops: list[str]) -> pl.DataFrame:
    order = [pl.col(group) for group in groups]
    for hop in hops:
        order += [-pl.col(f"weight{hop}"), pl.col(f"relation{hop}"), ~pl.col(f"forward{hop}")]
    return rows.sort(order)
