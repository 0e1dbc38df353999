"""Searches that give the same result in every store.

Each pattern has a direction, because ladybug reports an undirected match as starting wherever
the search did, which would reverse facts.
"""

from collections.abc import Collection, Iterator
from itertools import pairwise, product

import polars as pl

from kg.paths import NOTES, Edge
from kg.store import Graph
from kg.tables import RELATION_TYPE


def edges_around(graph: Graph, names: Collection[str]) -> pl.DataFrame:
    """`Graph.edges_around`, by concept and neighbour, with the edge to cite for a pair first."""
    rows = graph.edges_around(sorted(names))
    return _heaviest_first(rows, ["concept_id", "neighbour_id"], {"": pl.col("forward")})


def all_facts(graph: Graph) -> pl.DataFrame:
    """Head, relation, tail and weight of every edge. It is for pretraining, never for a search."""
    label, edge = graph.dialect.concept_label, graph.dialect.edge
    # As lists, a relation at a time, which is what both databases return with the least memory.
    columns = "collect(h.name) AS head, collect(t.name) AS tail, collect(x.weight) AS weight"
    return pl.concat(
        graph.query(f"MATCH (h:{label})-{edge('x', relation)}->(t:{label}) RETURN {columns}", {})
        .explode("head", "tail", "weight")
        .with_columns(relation=pl.lit(relation))
        for relation, count in graph.info.relations.items()
        if count
    )


def edge_counts(graph: Graph, relation: str, end: str) -> pl.DataFrame:
    """Name and count: how many edges of a relation each concept is the "head" or the "tail" of."""
    label, edge = graph.dialect.concept_label, graph.dialect.edge("x", relation)
    cypher = f"""MATCH (head:{label})-{edge}->(tail:{label}) WITH {end}.name AS name, count(x) AS n
        RETURN collect(name) AS name, collect(n) AS `count`"""
    return graph.query(cypher, {}).explode("name", "count")


def walks(
    graph: Graph, question: Collection[str], image: Collection[str]
) -> Iterator[tuple[tuple[str, ...], tuple[Edge, ...]]]:
    """The literal search: each run of two or three distinct concepts from `question` to `image`.

    Each comes with the heaviest edge of each hop.
    """
    label, type_of = graph.dialect.concept_label, graph.dialect.type_function
    notes = NOTES if graph.info.files else ()

    def hop(variable: str, forward: bool, end: str) -> str:
        edge = graph.dialect.edge(variable)
        return f"-{edge}->({end}:{label})" if forward else f"<-{edge}-({end}:{label})"

    def properties(edge: str, n: int) -> str:
        own = "".join(f", {graph.dialect.note(edge, note)} AS {note}{n}" for note in notes)
        return f"{type_of}({edge}) AS relation{n}, {edge}.weight AS weight{n}{own}"

    def matches(hops: str, columns: str) -> pl.DataFrame:
        cypher = f"""MATCH (a:{label}){hops}
            WHERE a.name IN $question AND b.name IN $image AND a.name <> b.name
            RETURN a.name AS start, b.name AS `end`, {columns}"""
        return graph.query(cypher, {"question": sorted(question), "image": sorted(image)})

    first = properties("x", 1)
    both = f"{first}, m.name AS middle, {properties('y', 2)}"
    found = [matches(hop("x", f, "b"), first).with_columns(forward1=f) for f in (True, False)]
    for forward1, forward2 in product((True, False), repeat=2):
        rows = matches(hop("x", forward1, "m") + hop("y", forward2, "b"), both)
        found.append(rows.with_columns(forward1=forward1, forward2=forward2))
    rows = pl.concat(found, how="diagonal_relaxed").with_columns(
        pl.col("relation1", "relation2").cast(RELATION_TYPE),
        pl.col("weight1", "weight2").cast(pl.Float64),
    )
    concepts = ["start", "middle", "end"]
    # The last hop is seen from the image entity, as it is in `edges_around`.
    outward = {"1": pl.col("forward1") ^ pl.col("middle").is_null(), "2": ~pl.col("forward2")}
    rows = _heaviest_first(rows, concepts, outward).unique(concepts, keep="first")
    for row in rows.iter_rows(named=True):
        names = tuple(row[column] for column in concepts if row[column] is not None)
        edges = (
            Edge.walked(
                start,
                row[f"relation{n}"],
                end,
                *(row[f"{column}{n}"] for column in ("weight", "forward", *notes)),
            )
            for n, (start, end) in enumerate(pairwise(names), 1)
        )
        yield names, tuple(edges)


def _heaviest_first(
    rows: pl.DataFrame, groups: list[str], hops: dict[str, pl.Expr]
) -> pl.DataFrame:
    """`hops` has each hop's suffix, and whether its edge has the direction that wins a tie."""
    order = [pl.col(group) for group in groups]
    for hop, wins in hops.items():
        order += [-pl.col(f"weight{hop}"), pl.col(f"relation{hop}"), ~wins]
        if f"file{hop}" in rows.columns:
            order += [pl.col(f"file{hop}") == "", pl.col(f"wording{hop}")]
    return rows.sort(order)
