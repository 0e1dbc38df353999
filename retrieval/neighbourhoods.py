"""The edges around entities, fetched together and kept in a bounded cache."""

from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from kg.paths import Edge
from kg.relations import RELATION_NAMES
from kg.search import edges_around
from kg.store import Graph
from retrieval.relevance import Relevance, RelevanceModel
from retrieval.text import Floats

MAX_CACHED_EDGES = 500_000


@dataclass(frozen=True, slots=True)
class Neighbourhood:
    """One concept's edges as columns, sorted by neighbour."""

    concept: str
    concept_id: int
    neighbours: list[str]
    ids: NDArray[np.int32]
    relations: NDArray[np.uint8]
    forward: NDArray[np.bool_]
    weights: NDArray[np.float64]
    log_weights: Floats
    log_degrees: Floats
    heaviest: NDArray[np.bool_]
    """True for the one edge that stands for each neighbour in a walk."""
    composition: csr_array
    """A row for each edge's neighbour, and a last one for the concept itself."""

    def __len__(self) -> int:
        return len(self.ids)

    def likeness(self, relevance: Relevance) -> float:
        """The concept's own, without the cost of its neighbours'."""
        own = slice(self.composition.indptr[-2], None)
        shares = self.composition.data[own] * relevance.pieces[self.composition.indices[own]]
        return float(shares.sum())

    def edge(self, row: int) -> Edge:
        relation, weight = RELATION_NAMES[self.relations[row]], float(self.weights[row])
        return Edge.walked(self.concept, relation, self.neighbours[row], weight, self.forward[row])


class Neighbourhoods:
    def __init__(self, graph: Graph, model: RelevanceModel) -> None:
        self._graph = graph
        self._model = model
        self._recent: OrderedDict[str, Neighbourhood] = OrderedDict()
        self._cached_edges = 0

    def of(self, concepts: Collection[str]) -> dict[str, Neighbourhood]:
        if missing := set(concepts) - self._recent.keys():
            for fetched in self._fetch(missing):
                self._recent[fetched.concept] = fetched
                self._cached_edges += len(fetched)
        found = {concept: self._recent[concept] for concept in concepts}
        for concept in found:
            self._recent.move_to_end(concept)
        while self._cached_edges > MAX_CACHED_EDGES:
            self._cached_edges -= len(self._recent.popitem(last=False)[1])
        return found

    def _fetch(self, concepts: Collection[str]) -> list[Neighbourhood]:
        rows = edges_around(self._graph, concepts).with_columns(
            pl.col("relation").to_physical(),
            log_weight=pl.col("weight").clip(0.1).log().cast(pl.Float32),
            log_degree=pl.col("degree").log().cast(pl.Float32),
            heaviest=pl.struct("concept_id", "neighbour_id").is_first_distinct(),
        )
        names = pl.concat([rows["neighbour"], rows["concept"]]).unique()
        composition = self._model.composition(names.to_list())
        numbered = rows.select(pl.col("neighbour", "concept").cast(pl.Enum(names)).to_physical())
        neighbour_rows, concept_rows = (column.to_numpy() for column in numbered)
        fields = "neighbour_id relation forward weight log_weight log_degree heaviest"
        columns = [rows[field].to_numpy() for field in fields.split()]
        neighbours = rows["neighbour"].to_list()
        fetched = []
        start = 0
        for count, concept_id in rows["concept_id"].rle().struct.unnest().iter_rows():
            part = slice(start, start + count)
            # Copies, so that evicting a neighbourhood frees its memory.
            ids, relations, forward, weights, log_weights, log_degrees, heaviest = (
                column[part].copy() for column in columns
            )
            fetched.append(
                Neighbourhood(
                    rows["concept"][start],
                    concept_id,
                    neighbours[part],
                    ids,
                    relations,
                    forward,
                    weights,
                    log_weights,
                    log_degrees,
                    heaviest,
                    composition[np.append(neighbour_rows[part], concept_rows[start])],
                )
            )
            start += count
        return fetched
