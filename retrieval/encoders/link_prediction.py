"""Pretraining the graph encoder to predict edges, and its score on edges that were held out."""

from typing import NamedTuple, Self

import polars as pl
import torch
from torch import Tensor
from torch.nn import functional as F

from kg.errors import KgvqaError
from kg.paths import spoken
from kg.progress import Progress
from kg.search import all_facts
from kg.store import Graph
from kg.tables import GraphTables
from retrieval.cache import chunks
from retrieval.encoders.graph import KIND, WIDTH, GraphEncoder, SampledNeighbours
from retrieval.encoders.text import TextEncoder

HELD_OUT_EDGES = 2000
STEPS = 1500
_MIN_EDGES = 4
_BATCH, _NEGATIVES = 1024, 1024
_CONCEPTS_PER_PASS, _QUERIES_PER_PASS = 16_384, 64


class Links(NamedTuple):
    """A graph's edges from both ends, as rows of concept, kind and neighbour."""

    texts_TE: Tensor
    around: SampledNeighbours
    training_Z3: Tensor
    held_out_Z3: Tensor
    known: pl.DataFrame

    @classmethod
    def of(cls, graph: Graph, text: TextEncoder, progress: Progress) -> Self:
        tables = GraphTables.from_facts(all_facts(graph), graph.info.source)
        names = tables.concepts["name"]
        edges = tables.numbered_edges()
        ends = pl.concat(
            edges.with_columns(forward=forward).select("weight", concept=a, kind=KIND, neighbour=b)
            for forward, a, b in ((True, "head", "tail"), (False, "tail", "head"))
        ).cast({"concept": pl.Int64, "kind": pl.Int64, "neighbour": pl.Int64})
        columns = "concept", "kind", "neighbour"
        order = torch.randperm(len(edges), generator=torch.Generator().manual_seed(0))
        chosen = order[: min(HELD_OUT_EDGES, len(edges) // 20 + 1)]
        held_out = ends[torch.cat([chosen, chosen + len(edges)]).numpy()]
        # Any other edge between the same two concepts would give a held-out one away.
        training = ends.join(held_out, ["concept", "neighbour"], "anti", maintain_order="left")
        if len(training) < 2 * _MIN_EDGES:
            raise KgvqaError("The graph has too few edges to learn from. Ingest a larger one.")
        texts_TE = torch.empty(len(names), text.encode(["a"]).shape[1], dtype=torch.float16)
        with progress("Encoding concepts", len(names)) as advance:
            for rows in chunks(range(len(names)), 4096):
                vectors = text.encode([spoken(name) for name in names[rows]])
                texts_TE[rows] = torch.from_numpy(vectors).half()
                advance(len(rows))
        training_Z3, held_out_Z3 = (
            each.select(columns).to_torch() for each in (training, held_out)
        )
        return cls(
            texts_TE, SampledNeighbours.of(training, len(names)), training_Z3, held_out_Z3, ends
        )


def pretrain(links: Links, uses_graph: bool, progress: Progress) -> GraphEncoder:
    """Each edge's far end is told from concepts drawn at random."""
    texts_TE, around, training_Z3, *_ = links
    torch.manual_seed(0)
    model = GraphEncoder(texts_TE.shape[1], uses_graph)
    batch = min(_BATCH, len(training_Z3) // 2)
    steps = min(STEPS, 50 * len(training_Z3) // batch)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, steps, pct_start=0.05)
    with progress("Graph encoder" if uses_graph else "Text alone", steps) as advance:
        for _ in range(steps):
            starts, kinds, ends = training_Z3[torch.randint(len(training_Z3), (batch,))].T
            others = torch.randint(len(texts_TE), (min(_NEGATIVES, len(texts_TE)),))
            concepts = torch.cat([starts, ends, others])
            hidden = torch.cat([ends, starts, torch.full_like(others, -1)])
            vectors = model(texts_TE, around, concepts, hidden)
            starts_BD, ends_BD, others_ND = vectors.split([batch, batch, len(others)])
            expected_BD = model.along(starts_BD, kinds) * WIDTH**-0.5
            right_B1 = (expected_BD * ends_BD).sum(-1, keepdim=True)
            logits_BN = torch.cat([right_B1, expected_BD @ others_ND.T], 1)
            optimizer.zero_grad()
            F.cross_entropy(logits_BN, torch.zeros_like(starts)).backward()
            optimizer.step()
            schedule.step()
            advance(1)
    return model.eval()


@torch.inference_mode()
def evaluate(model: GraphEncoder, links: Links) -> dict[str, float]:
    """Both ends of each held-out edge, ranked among all concepts that are not also right."""
    parts = torch.arange(len(links.texts_TE)).split(_CONCEPTS_PER_PASS)
    concepts_ND = torch.cat([model(links.texts_TE, links.around, part) for part in parts])
    asked = pl.DataFrame(links.held_out_Z3[:, :2].numpy(), ["concept", "kind"], orient="row")
    right = asked.with_row_index().join(links.known, ["concept", "kind"])
    right_Z2 = right.select(pl.col("index").cast(pl.Int64), "neighbour").to_torch()
    ranks = []
    for rows in torch.arange(len(asked)).split(_QUERIES_PER_PASS):
        starts, kinds, ends = links.held_out_Z3[rows].T
        scores_BN = model.along(concepts_ND[starts], kinds) @ concepts_ND.T
        own_B1 = scores_BN.gather(1, ends[:, None])
        question, concept = right_Z2[torch.isin(right_Z2[:, 0], rows)].T
        scores_BN[question - rows[0], concept] = -torch.inf
        ranks.append(1 + (scores_BN >= own_B1).sum(1))
    ranks_Z = torch.cat(ranks).double()
    figures = {"mrr": ranks_Z.reciprocal(), "hits_at_10": (ranks_Z <= 10).double()}
    return {name: round(values.mean().item(), 4) for name, values in figures.items()}
