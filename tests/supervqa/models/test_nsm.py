"""The Neural State Machine's two designs, on generated graphs."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.nsm_hops import hop_scores
from supervqa.models.factory import untrained
from supervqa.models.nsm.relations import near_pairs
from supervqa.presets import NSM_ABLATIONS, NSM_PRESETS, for_size
from tests.dense_nsm import dense_logits
from tests.supervqa.test_devices import GPU
from tests.support import slow
from tests.toy_graphs import toy_data

SMALL = ["width=16", "steps=3", "dropout=0", "precision=fp32"]
presets = pytest.mark.parametrize("preset", NSM_PRESETS)


def nsm(preset, data, *changes):
    model = untrained(NSM_PRESETS[preset].changed([*SMALL, *changes]), *data)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return model.eval()


def uncertain(seed, count=5):
    """With shares below one, and a second relation on each edge."""
    _, examples, targets, *_ = toy_data(count, seed)
    torch.manual_seed(seed)
    graphs = examples.graphs
    relations = torch.cat([graphs.edge_terms_EK, graphs.edge_terms_EK.flip(0)], 1)
    shares = torch.rand(relations.shape) / 2
    shares[::2] = torch.tensor([1.0, 0])
    graphs = replace(
        graphs,
        node_shares_SP=torch.rand(graphs.node_shares_SP.shape),
        boxes_S4=torch.rand(len(graphs.boxes_S4), 2, 2).sort(1).values.flatten(1),
        edge_terms_EK=relations,
        edge_shares_EK=shares,
    )
    return replace(examples, graphs=graphs), targets


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(0, 4))
def test_the_sparse_machine_equals_the_dense_equations(seed, steps):
    data = uncertain(seed)
    model, batch = nsm("paper", data, f"steps={steps}"), data[0].batch(torch.arange(5))

    scores, (logits, visits) = model.scores(batch), dense_logits(model, batch)

    torch.testing.assert_close(scores.logits_BL, logits, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(list(scores.visits_BNS.unbind(1)), visits, atol=1e-4, rtol=1e-4)
    gradients = (
        torch.autograd.grad(each.square().sum(), list(model.parameters()), materialize_grads=True)
        for each in (scores.logits_BL, logits)
    )
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=2e-3)


@presets
@pytest.mark.parametrize("change", ["steps=3", "concepts=false", "relations=false", "steps=0"])
def test_neither_the_batch_nor_the_order_of_nodes_matters(preset, change):
    examples, targets = uncertain(1)
    model, graphs = nsm(preset, (examples, targets), change), examples.graphs
    starts = graphs.node_starts_R1
    sizes = starts.diff()
    order = torch.cat([torch.arange(*starts[n : n + 2]).flip(0) for n in range(5)])
    nodes = {n: getattr(graphs, n)[order] for n in ("boxes_S4", "node_terms_SP", "node_shares_SP")}
    ends = sizes.repeat_interleave(3 * sizes)[:, None] - 1 - graphs.ends_E2
    mirrored = replace(examples, graphs=replace(graphs, ends_E2=ends, **nodes))

    together = model.scores(examples.batch(torch.arange(5)))

    alone = torch.cat([model(mirrored.batch(torch.tensor([n]))) for n in range(5)])
    torch.testing.assert_close(together.logits_BL, alone, atol=1e-4, rtol=1e-4)
    assert together.visits_BNS.sum(-1).sub(1).abs().lt(1e-4).all()


@presets
@pytest.mark.parametrize("name", [name for name in NSM_ABLATIONS if name != "no-picture"])
def test_an_ablation_loses_what_it_names(preset, name):
    examples, targets = uncertain(2)
    model = nsm(preset, (examples, targets), NSM_ABLATIONS[name])
    rewired = replace(examples.graphs, ends_E2=examples.graphs.ends_E2.flip(1))
    batch, other = (e.batch(torch.arange(5)) for e in (examples, replace(examples, graphs=rewired)))

    logits = model(batch)
    [used] = torch.autograd.grad(logits.sum(), model.concepts.changes_CD, materialize_grads=True)

    if name != "one-step":
        assert logits.equal(model(other)) == (name in ("no-relations", "no-traversal"))
    assert used.any() == (name != "no-concepts")


def test_from_text_the_untrained_machine_answers_with_what_its_graph_has():
    _, examples, targets, *_ = toy_data(200, seed=0)
    batch = examples.batch(torch.arange(200))
    scenes = batch.scenes
    has_colour = torch.zeros(200, 6, dtype=torch.bool)
    has_colour[scenes.graph_S, scenes.answer_U[scenes.terms_SP[:, 1]]] = True
    is_telling = has_colour.sum(1) == 4

    def share(start):
        settings = NSM_PRESETS["paper"].changed(["width=64", "steps=0", f"start={start}"])
        answers = untrained(settings, examples, targets).eval()(batch).argmax(1, keepdim=True)
        return has_colour.gather(1, answers)[is_telling].float().mean()

    assert share("random") < 0.8 < 0.85 < share("text")


@pytest.mark.parametrize(("questions", "generated"), [(8444, 150_000), (943_000, 0)])
def test_the_papers_training_is_kept_where_there_is_data_for_it(questions, generated):
    sized = for_size(NSM_PRESETS["paper"], "paper", questions)
    assert (sized.model.width, sized.model.steps, sized.model.generated) == (300, 8, generated)
    assert (sized.training.learning_rate == 1e-4) == (not generated)


@slow
@pytest.mark.parametrize("device", ["cpu", GPU])
def test_it_learns_to_walk_three_hops(device):
    scores = hop_scores("default", updates=800, device=torch.device(device))
    assert min(*scores["answer"], *scores["last_node"]) >= 98


def test_boxes_are_near_by_their_gap_on_both_axes():
    boxes = [[0, 0, 0.5, 0.2], [0.64, 0.1, 0.9, 0.3], [0.1, 0.36, 0.2, 0.5], [0.1, 0.1, 0.2, 0.15]]
    assert near_pairs(torch.tensor(boxes)).T.tolist() == [[0, 1], [0, 3], [1, 0], [3, 0]]
