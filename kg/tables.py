"""A graph as two tables, ready for any store to load."""

import hashlib
from dataclasses import dataclass
from typing import ClassVar, Self

import polars as pl

from kg.info import GraphInfo
from kg.relations import RELATION_NAMES, RELATION_TYPES

RELATION_TYPE = pl.Enum(RELATION_TYPES)
EDGE_ENDS = pl.Schema(
    {
        "concept_id": pl.Int32(),
        "concept": pl.String(),
        "forward": pl.Boolean(),
        "relation": RELATION_TYPE,
        "weight": pl.Float64(),
        "neighbour": pl.String(),
        "neighbour_id": pl.Int32(),
        "degree": pl.Int32(),
    }
)
"""Edges seen from `concept`, which is the head where `forward`. `degree` is the neighbour's."""
_FACT = ("head", "relation", "tail")


@dataclass(frozen=True, slots=True)
class GraphTables:
    """`concepts` has id, name and degree; `edges` has head, relation, tail and weight.

    Ids follow the order of names, so that comparing ids breaks ties alphabetically.
    """

    CONCEPTS: ClassVar = pl.Schema({"id": pl.Int32(), "name": pl.String(), "degree": pl.Int32()})

    concepts: pl.DataFrame
    edges: pl.DataFrame
    info: GraphInfo

    @classmethod
    def from_facts(cls, facts: pl.DataFrame, source: str) -> Self:
        """Keep the highest weight of each repeated fact."""
        edges = (
            facts.cast({"relation": RELATION_TYPE, "weight": pl.Float64})
            .group_by(_FACT)
            .agg(pl.col("weight").max())
            .sort(_FACT)
        )
        return cls.from_edges(edges, source)

    @classmethod
    def from_edges(cls, edges: pl.DataFrame, source: str) -> Self:
        """`edges` are distinct and sorted."""
        concepts = (
            pl.concat([edges["head"], edges["tail"]])
            .rename("name")
            .value_counts(name="degree")
            .sort("name")
            .with_row_index("id")
            .cast(cls.CONCEPTS)
        )
        counts = dict(edges["relation"].value_counts().iter_rows())
        digest = hashlib.sha256()
        for part in edges.iter_slices(500_000):
            digest.update(part.write_csv().encode())
        info = GraphInfo(
            version=digest.hexdigest()[:16],
            source=source,
            concepts=len(concepts),
            edges=len(edges),
            relations={name: counts.get(name, 0) for name in sorted({*RELATION_NAMES, *counts})},
        )
        return cls(concepts, edges, info)

    def numbered_edges(self) -> pl.DataFrame:
        """`edges`, with each head and tail as its concept's id."""
        names = pl.Enum(self.concepts["name"])
        return self.edges.with_columns(pl.col("head", "tail").cast(names).to_physical())
