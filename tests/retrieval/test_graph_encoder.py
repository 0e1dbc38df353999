import random

import numpy as np
import polars as pl
import pytest
import torch

from kg.paths import Edge, GraphPath
from kg.progress import unwatched
from kg.tables import GraphTables
from retrieval.encoders import link_prediction
from retrieval.encoders.graph import GraphEncoder
from retrieval.encoders.link_prediction import Links, evaluate
from tests.support import FACTS, embedded, error_of, kgvqa, slow, write_dump


@pytest.fixture
def clubs(store):
    """Members of a club are linked to each other. Their names say nothing of their club."""
    chance = random.Random(0)
    names = [f"member_{number}" for number in chance.sample(range(1000, 10_000), 240)]
    facts = [
        (a, chance.choice(["isa", "partof"]), b, 1.0)
        for start in range(0, len(names), 8)
        for a in names[start : start + 8]
        for b in names[start : start + 8]
        if a < b
    ]
    table = pl.DataFrame(facts, ["head", "relation", "tail", "weight"], orient="row")
    store.publish(GraphTables.from_facts(table, "clubs"))
    return store


def test_held_out_edges_reach_neither_training_nor_messages(clubs, text_encoder):
    links = Links.of(clubs.open(), text_encoder, unwatched)
    held_out, training = (
        {(a, b) for a, _, b in each.tolist()} for each in (links.held_out_Z3, links.training_Z3)
    )
    neighbours, kinds, _ = links.around
    messages = {(a, neighbours[a, m].item()) for a, m in kinds.nonzero().tolist()}
    assert len(held_out) + len(training) == 2 * clubs.info().edges
    assert held_out.isdisjoint(training)
    assert messages <= training


@embedded
def test_ranks_are_filtered_as_a_plain_loop_filters_them(clubs, text_encoder):
    links = Links.of(clubs.open(), text_encoder, unwatched)
    torch.manual_seed(0)
    model = GraphEncoder(384)
    vectors = model(links.texts_TE, links.around, torch.arange(240))
    known = {tuple(row) for row in torch.cat([links.training_Z3, links.held_out_Z3]).tolist()}
    ranks = []
    for start, kind, end in links.held_out_Z3.tolist():
        scores = (vectors @ model.along(vectors[[start]], torch.tensor([kind]))[0]).tolist()
        rivals = (score for n, score in enumerate(scores) if (start, kind, n) not in known)
        ranks.append(1 + sum(score >= scores[end] for score in rivals))

    expected = {"mrr": np.mean(1 / np.array(ranks)), "hits_at_10": np.mean(np.array(ranks) <= 10)}
    assert evaluate(model, links) == pytest.approx(expected, abs=1e-3)


@slow
@embedded
def test_pretraining_learns_links_and_is_cached(clubs, monkeypatch):
    report = kgvqa("pretrain")
    assert report["graph_encoder"]["hits_at_10"] > 0.5
    monkeypatch.delattr(link_prediction, "pretrain")
    assert kgvqa("pretrain") == report


@embedded
def test_a_tiny_graph_is_refused(store, tmp_path):
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.gz", FACTS[:1]))
    assert "too few edges" in error_of("pretrain")


def test_a_paths_vector_depends_on_relations_directions_and_order(graph, text_encoder):
    def path(first, last, backwards=False):
        edges = (
            Edge.walked("zoo", first, "animal", 1, not backwards),
            Edge("animal", last, "cat", 1),
        )
        return GraphPath(("zoo", "animal", "cat"), edges, 0)

    paths = [
        path("isa", "partof"),
        path("partof", "isa"),
        path("isa", "isa"),
        path("isa", "partof", True),
    ]
    torch.manual_seed(0)
    model = GraphEncoder(384)

    vectors = model.path_vectors(paths, graph.open(), text_encoder)

    assert np.abs(vectors @ vectors.T - np.eye(4)).max() < 0.9999
    alone = model.path_vectors(paths[:1], graph.open(), text_encoder)
    assert alone[0] == pytest.approx(vectors[0], abs=1e-5)
