"""Users' facts: a table that a store keeps whole, and the layer that it adds to the graph."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import polars as pl

from kg.info import GraphInfo
from kg.paths import NOTES
from kg.tables import RELATION_TYPE, GraphTables

SCHEMA = pl.Schema(
    {
        "head": pl.String(),
        "relation": RELATION_TYPE,
        "tail": pl.String(),
        "weight": pl.Float64(),
        **dict.fromkeys(NOTES, pl.String()),
        "path": pl.String(),
    }
)
"""`file` is the name to cite, and `path` tells two files of one name apart."""
ALONE = "own facts"
"""The source of a graph without ConceptNet."""

Change = Callable[[pl.DataFrame], pl.DataFrame]

_FACT = ["head", "relation", "tail", "wording"]


def migrated(facts: pl.DataFrame) -> pl.DataFrame:
    """Format 1 did not keep what was typed."""
    return (facts if "typed" in facts else facts.with_columns(typed=pl.lit(""))).select(
        SCHEMA.names()
    )


def layer(
    facts: pl.DataFrame, base: GraphInfo | None, shared: Callable[[list[str]], pl.DataFrame]
) -> GraphTables:
    """The edges to add, every concept that they touch, and the description of both layers together.

    `shared` gives name, id and degree for those of some names that `base` has. They keep their ids,
    so that a store need not write the base again.
    """
    base = base or GraphInfo(version="", source=ALONE, concepts=0, edges=0, relations={})
    edges = (
        facts.drop("path")
        .sort(*_FACT, -pl.col("weight"), "file", "source", "typed")
        .unique(_FACT, keep="first", maintain_order=True)
    )
    # Facts of format 1 keep the version that they had, by which runs know their graph.
    is_typed = (edges["typed"] != "").any()
    own = GraphTables.from_edges(edges if is_typed else edges.drop("typed"), base.source)
    known = shared(own.concepts["name"].to_list())
    is_new = pl.col("id").is_null()
    concepts = (
        own.concepts.drop("id")
        .join(known, "name", "left", suffix="_below", maintain_order="left")
        .select(
            pl.col("id").fill_null(base.concepts + is_new.cum_sum() - 1).cast(pl.Int32),
            "name",
            (pl.col("degree") + pl.col("degree_below").fill_null(0)).cast(pl.Int32),
        )
    )
    files = dict(facts.group_by("file").len().sort("file").iter_rows())

    info = replace(
        base,
        version=hashlib.sha256(f"{base.version}{own.info.version}".encode()).hexdigest()[:16],
        concepts=base.concepts + len(concepts) - len(known),
        edges=base.edges + len(edges),
        relations={
            name: count + base.relations.get(name, 0) for name, count in own.info.relations.items()
        },
        files=files,
    )
    return GraphTables(concepts, edges, info)


def joined_info(base: GraphTables | None, facts: pl.DataFrame) -> GraphInfo | None:
    """Of both layers together, if there is anything in them."""
    info = base.info if base else None
    if facts.is_empty():
        return info
    below = base.concepts if base else pl.DataFrame(schema=GraphTables.CONCEPTS)
    return layer(facts, info, lambda names: below.filter(pl.col("name").is_in(names))).info
