"""The edges around entities, fetched together and kept in a bounded cache."""

from collections import OrderedDict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from kg.paths import NOTES, Edge
from kg.relations import RELATION_TYPES
from kg.search import edges_around
from kg.store import Graph
from retrieval.encoders.text import Floats
from retrieval.relevance import Relevance, RelevanceModel
from retrieval.weights import fact_priors, link_priors

MAX_CACHED_EDGES = 750_000
"""Or, since hubs grow with the graph, a quarter of the ends of its edges if that is more."""


@dataclass(slots=True)
class Neighbourhood:
    """One concept's edges as columns, sorted by neighbour."""

    concept: str
    concept_id: int
    pieces: tuple[int, ...]
    neighbours: NDArray[np.object_]
    ids: NDArray[np.intp]
    relations: NDArray[np.uint8]
    forward: NDArray[np.bool_]
    weights: NDArray[np.float64]
    heaviest: NDArray[np.bool_]
    """True for the one edge that stands for each neighbour in a walk."""
    fact_priors: Floats
    link_priors: Floats
    notes: NDArray[np.object_] | None = None
    """In a graph with users' facts, each edge's `NOTES`."""
    composition: coo_array | None = None
    """A row for each edge's neighbour and own wording. Only an image entity needs it."""

    def __len__(self) -> int:
        return len(self.ids)

    def neighbour_similarity(self, relevance: Relevance) -> Floats:
        assert self.composition is not None
        similarity: Floats = self.composition @ relevance.pieces
        return similarity.reshape(-1)  # SciPy gives a single row as a scalar

    def edge(self, row: int) -> Edge:
        return Edge.walked(
            self.concept,
            RELATION_TYPES[self.relations.item(row)],
            self.neighbours[row],
            self.weights.item(row),
            self.forward.item(row),
            *(() if self.notes is None else self.notes[row]),
        )


class Neighbourhoods:
    def __init__(self, graph: Graph, model: RelevanceModel) -> None:
        self._graph = graph
        self._model = model
        self._recent: OrderedDict[str, Neighbourhood] = OrderedDict()
        self._cached_edges = 0

    def known(self, names: Collection[str]) -> set[str]:
        """Those of `names` that are concepts."""
        cached = {name for name in names if name in self._recent}
        others = sorted(set(names) - cached)
        return cached | self._graph.known(others) if others else cached

    def of(self, asked: Collection[str], seen: Collection[str]) -> dict[str, Neighbourhood]:
        """The neighbourhoods of question entities and of image entities."""
        concepts = dict.fromkeys(chain(asked, seen))
        if missing := [concept for concept in concepts if concept not in self._recent]:
            for fetched in self._fetch(missing):
                self._recent[fetched.concept] = fetched
                self._cached_edges += len(fetched)
        found = {concept: self._recent[concept] for concept in concepts}
        if plain := [found[concept] for concept in seen if found[concept].composition is None]:
            self._compose(plain)
        for concept in found:
            self._recent.move_to_end(concept)
        while self._cached_edges > max(MAX_CACHED_EDGES, self._graph.info.edges // 2):
            self._cached_edges -= len(self._recent.popitem(last=False)[1])
        return found

    def _fetch(self, concepts: Collection[str]) -> list[Neighbourhood]:
        rows = edges_around(self._graph, concepts)
        owners, forward, weights, degrees = (
            rows[name].to_numpy() for name in ("concept_id", "forward", "weight", "degree")
        )
        ids = rows["neighbour_id"].to_numpy().astype(np.intp)
        relations = rows["relation"].to_physical().to_numpy()
        opens = np.diff(owners, prepend=-1) != 0
        starts = np.flatnonzero(opens)
        sizes = np.diff(starts, append=len(rows))
        own_degrees = sizes.repeat(sizes)
        has_notes = bool(self._graph.info.files)
        is_users = (rows["file"] != "").to_numpy() if has_notes else np.False_
        columns: tuple[NDArray[Any], ...] = (
            rows["neighbour"].to_numpy(),
            ids,
            relations,
            forward,
            weights,
            opens | (np.diff(ids, prepend=-1) != 0),
            fact_priors(relations, weights, forward, own_degrees, is_users),
            link_priors(relations, weights, degrees, own_degrees),
            *([rows.select(NOTES).to_numpy()] if has_notes else []),
        )
        names = rows["concept"].gather(starts).to_list()
        spans = pairwise([*starts.tolist(), len(rows)])
        return [
            # Copies, so that evicting a neighbourhood frees its memory.
            Neighbourhood(name, owners.item(a), pieces, *(each[a:b].copy() for each in columns))
            for name, pieces, (a, b) in zip(names, self._model.pieces(names), spans, strict=True)
        ]

    def _compose(self, entities: Sequence[Neighbourhood]) -> None:
        ids = np.concatenate([entity.ids for entity in entities])
        _, distinct, rows = np.unique(ids, return_index=True, return_inverse=True)
        names = np.concatenate([entity.neighbours for entity in entities])[distinct]
        composition = self._model.composition(names.tolist())
        start = 0
        for entity in entities:
            # Rows of one or two values multiply four times as fast in this format.
            own = composition[rows[start : start + len(entity)]]
            if entity.notes is not None and entity.notes[:, 0].any():
                own = own + self._model.composition(entity.notes[:, 0].tolist())
            entity.composition = own.tocoo()
            start += len(entity)
