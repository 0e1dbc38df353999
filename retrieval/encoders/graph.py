"""Concepts and paths as vectors, from their text and their place in the graph.

The network has no weights for single concepts, so it covers those that are added after it was
trained. N concepts, M messages to each, E the text model's width, D its own.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kg.paths import GraphPath, spoken
from kg.search import edges_around
from kg.store import Graph
from retrieval.cache import chunks
from retrieval.encoders.text import Floats, TextEncoder
from retrieval.hops import HOP_KINDS, hop_kinds

WIDTH = 128
MESSAGES = 8
_CONCEPTS_PER_PASS = 8192


class SampledNeighbours(NamedTuple):
    """The heaviest edges of N concepts. Kind 0 is padding."""

    neighbours_NM: Tensor
    kinds_NM: Tensor
    degrees_N: Tensor

    @classmethod
    def of(cls, ends: pl.DataFrame, count: int) -> SampledNeighbours:
        """`ends` has concept and neighbour as numbers, with kind and weight."""
        ends = ends.sort("concept", -pl.col("weight"), "kind", "neighbour")
        degrees_N = torch.bincount(ends["concept"].cast(pl.Int64).to_torch(), minlength=count)
        ranked = ends.with_columns(rank=pl.int_range(pl.len()).over("concept"))
        kept = ranked.filter(pl.col("rank") < MESSAGES).select(
            "concept", "rank", "neighbour", "kind"
        )
        concept, rank, *values = kept.cast(pl.Int64).to_torch().T
        tables_2NM = torch.zeros(2, count, MESSAGES, dtype=torch.int32)
        tables_2NM[:, concept, rank] = torch.stack(values).int()
        return cls(tables_2NM[0], tables_2NM[1], degrees_N)


KIND = 1 + 2 * pl.col("relation").to_physical().cast(pl.Int32) + pl.col("forward")
"""As `retrieval.hops` numbers them."""


class _RelationalConv(nn.Module):
    """The mean of the neighbours, each scaled and shifted by its edge's relation and direction."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(len(HOP_KINDS), width))
        self.shift = nn.Parameter(torch.zeros(len(HOP_KINDS), width))

    def forward(self, sources: Tensor, targets: Tensor, kinds: Tensor, count: int) -> Tensor:
        messages = sources * F.embedding(kinds, self.scale) + F.embedding(kinds, self.shift)
        sums = messages.new_zeros(count, messages.shape[1]).index_add(0, targets, messages)
        return sums / targets.bincount(minlength=count).clamp(min=1)[:, None]


class GraphEncoder(nn.Module):
    """Without `uses_graph`, a concept is its text alone."""

    def __init__(self, text_width: int, uses_graph: bool = True) -> None:
        super().__init__()
        self.own = nn.Linear(text_width, 4 * WIDTH)
        self.uses_graph = uses_graph
        if uses_graph:
            self.source = nn.Linear(text_width, WIDTH, bias=False)
            self.conv = _RelationalConv(WIDTH)
            self.gathered = nn.Linear(WIDTH + 1, 4 * WIDTH, bias=False)
        self.out = nn.Linear(4 * WIDTH, WIDTH)
        self.turns = nn.Parameter(
            torch.eye(3)[0, :, None] + 0.1 * torch.randn(len(HOP_KINDS), 3, WIDTH)
        )

    def forward(
        self,
        texts_TE: Tensor,
        around: SampledNeighbours,
        concepts_N: Tensor,
        hidden_N: Tensor | None = None,
    ) -> Tensor:
        """`hidden_N` names a neighbour of each that sends no message: the one to be predicted."""

        def text(rows: Tensor) -> Tensor:
            return torch.embedding(texts_TE, rows).float() * math.sqrt(texts_TE.shape[1])

        state_ND = self.own(text(concepts_N))
        if self.uses_graph:
            neighbours_NM, kinds_NM, degrees_N = (table[concepts_N] for table in around)
            sends_NM = kinds_NM > 0
            if hidden_N is not None:
                sends_NM &= neighbours_NM != hidden_N[:, None]
                degrees_N = degrees_N - (hidden_N >= 0).long()
            targets, kinds = sends_NM.nonzero()[:, 0], kinds_NM[sends_NM]
            sources = self.source(text(neighbours_NM[sends_NM]))
            gathered_ND = self.conv(sources, targets, kinds, len(concepts_N))
            sizes_N1 = degrees_N.log1p()[:, None]
            state_ND = state_ND + self.gathered(torch.cat([gathered_ND, sizes_N1], -1))
        vectors_ND: Tensor = self.out(F.gelu(state_ND))
        return vectors_ND

    def along(self, vectors_ND: Tensor, kinds_N: Tensor) -> Tensor:
        """Where an edge of each kind leads. Two such steps do not commute."""
        same_ND, other_ND, shift_ND = self.turns[kinds_N].unbind(1)
        turned_ND: Tensor = vectors_ND * same_ND + vectors_ND.roll(WIDTH // 2, -1) * other_ND
        return turned_ND + shift_ND

    @torch.inference_mode()
    def path_vectors(self, paths: Sequence[GraphPath], graph: Graph, text: TextEncoder) -> Floats:
        """Each of a path's three places, carried along its edges to the image entity."""
        if not paths:
            return np.zeros((0, 3 * WIDTH), np.float32)
        names = sorted({concept for path in paths for concept in path.concepts})
        parts = chunks(names, _CONCEPTS_PER_PASS)
        concepts_ND = torch.cat([self._concept_vectors(part, graph, text) for part in parts])
        rows = {name: row for row, name in enumerate(names)}
        places = [[rows[path.concepts[place]] for path in paths] for place in (0, -2, -1)]
        start_PD, middle_PD, end_PD = concepts_ND[torch.tensor(places)]
        first_P, last_P = torch.tensor([hop_kinds(path) for path in paths]).T
        start_PD = self.along(self.along(start_PD, first_P), last_P) * (first_P > 0)[:, None]
        places_P3D = torch.stack([start_PD, self.along(middle_PD, last_P), end_PD], 1)
        return F.normalize(F.normalize(places_P3D, dim=-1).flatten(1), dim=-1).numpy()

    def _concept_vectors(self, names: Sequence[str], graph: Graph, text: TextEncoder) -> Tensor:
        ends = edges_around(graph, names)
        everyone = pl.concat([pl.Series(names), ends["neighbour"]]).unique().sort()
        numbered = pl.col("concept", "neighbour").cast(pl.Enum(everyone)).to_physical()
        around = SampledNeighbours.of(ends.select(numbered, "weight", kind=KIND), len(everyone))
        concepts_N = torch.tensor(everyone.search_sorted(pl.Series(names)).to_list())
        needed = torch.cat([concepts_N, around.neighbours_NM[concepts_N].flatten()]).unique()
        vectors = text.encode([spoken(name) for name in everyone.gather(needed.numpy())])
        texts_TE = torch.zeros(len(everyone), vectors.shape[1], dtype=torch.float16)
        texts_TE[needed] = torch.from_numpy(vectors).half()
        vectors_ND: Tensor = self(texts_TE, around, concepts_N)
        return vectors_ND
