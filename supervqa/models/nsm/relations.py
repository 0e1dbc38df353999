"""A graph attention network that predicts the relation between two objects.

S objects, E directed pairs, V the width of a name's text vector, R relations.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from supervqa.hardware import best_device
from supervqa.models.nsm.geometric import Batch, Data, GATv2Conv

NEAR = 0.15

_WIDTH, _HEADS, _PAIR_FEATURES = 96, 4, 13
_GRAPHS_PER_STEP, _EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 16, 2, 100, 3000
_UNRELATED_KEPT = 0.25


def near_pairs(boxes_S4: Tensor) -> Tensor:
    """[2, E]: those whose boxes are less than 15% of the picture apart, on both axes."""
    first_S2, last_S2 = boxes_S4.split(2, 1)
    gaps_SS2 = torch.maximum(first_S2[:, None] - last_S2, first_S2 - last_S2[:, None])
    return (gaps_SS2 < NEAR).all(-1).fill_diagonal_(False).nonzero().T


def _pair_features(boxes_S4: Tensor, pairs_2E: Tensor) -> Tensor:
    one_E4, other_E4 = boxes_S4[pairs_2E]
    (first_E2, last_E2), (start_E2, end_E2) = one_E4.split(2, 1), other_E4.split(2, 1)
    sides_E2, others_E2 = last_E2 - first_E2 + 0.01, end_E2 - start_E2 + 0.01
    shared_E2 = torch.minimum(last_E2, end_E2) - torch.maximum(first_E2, start_E2)
    area_E1 = shared_E2.relu().prod(1, keepdim=True)
    features = (
        (5 * (one_E4 - other_E4)).tanh(),
        (10 * shared_E2).tanh(),
        ((first_E2 + last_E2 - start_E2 - end_E2) / (sides_E2 + others_E2)).tanh(),
        (sides_E2 / others_E2).log() / 2,
        *(area_E1 / each.prod(1, keepdim=True) for each in (sides_E2, others_E2)),
        (area_E1 > 0).float(),
    )
    return torch.cat(features, 1)


class RelationNetwork(nn.Module):
    def __init__(self, text_width: int, relations: int) -> None:
        super().__init__()
        self.name, self.box = nn.Linear(text_width, _WIDTH), nn.Linear(4, _WIDTH)
        self.attention = GATv2Conv(_WIDTH, _WIDTH // _HEADS, _HEADS, edge_dim=_PAIR_FEATURES)
        self.source, self.target = (nn.Linear(_WIDTH, 2 * _WIDTH) for _ in "st")
        self.features = nn.Linear(_PAIR_FEATURES, _WIDTH)
        self.hidden = nn.Linear(2 * _WIDTH, 2 * _WIDTH)
        self.classify = nn.Linear(2 * _WIDTH, 1 + relations)

    def forward(self, graphs: Data, pairs_2E: Tensor) -> Tensor:
        """[E, 1 + R], with "none" first. `graphs` are as `graph_of` makes them."""
        nodes_SD = self.name(graphs.names * graphs.names.shape[1] ** 0.5) + self.box(graphs.boxes)
        near_EX = _pair_features(graphs.boxes, graphs.edge_index)
        nodes_SD = nodes_SD + F.gelu(self.attention(nodes_SD, graphs.edge_index, near_EX))
        one, one_factor = self.source(nodes_SD).index_select(0, pairs_2E[0]).chunk(2, 1)
        other, other_factor = self.target(nodes_SD).index_select(0, pairs_2E[1]).chunk(2, 1)
        placed_ED = F.gelu(one + other + 2 * self.features(_pair_features(graphs.boxes, pairs_2E)))
        pair_EH = torch.cat([placed_ED, one_factor * other_factor], 1)
        logits_ER: Tensor = self.classify(F.gelu(self.hidden(pair_EH)))
        return logits_ER


def graph_of(names_SV: Tensor, boxes_S4: Tensor, **more: Tensor) -> Data:
    near_2E = near_pairs(boxes_S4)
    return Data(names=names_SV, boxes=boxes_S4, edge_index=near_2E, num_nodes=len(boxes_S4), **more)


def steps_for(graphs: int) -> int:
    return min(max(_EPOCHS * graphs // _GRAPHS_PER_STEP, _FEWEST_STEPS), _MOST_STEPS)


def trained(
    graphs: Sequence[Data], names_TV: Tensor, relations: int, advance: Callable[[int], None]
) -> RelationNetwork:
    """Here `names` are rows of `names_TV`. The true pairs are in `true_index`, with `relations`."""
    device, steps = best_device(), steps_for(len(graphs))
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = RelationNetwork(names_TV.shape[1], relations).to(device)
        optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, steps, pct_start=0.1)
        rounds = -(-steps * _GRAPHS_PER_STEP // len(graphs))
        order = torch.cat([torch.randperm(len(graphs)) for _ in range(rounds)])
        for rows in order.split(_GRAPHS_PER_STEP)[:steps]:
            batch = Batch.from_data_list([graphs[row] for row in rows.tolist()])
            batch.names = names_TV[batch.names]
            keys = (
                each[0] * batch.num_nodes + each[1] for each in (batch.edge_index, batch.true_index)
            )
            is_drawn_E = torch.rand(batch.edge_index.shape[1]) < _UNRELATED_KEPT
            unrelated_2E = batch.edge_index[:, is_drawn_E & ~torch.isin(*keys)]
            pairs_2E = torch.cat([batch.true_index, unrelated_2E], 1).to(device)
            labels_E = F.pad(1 + batch.relations, (0, unrelated_2E.shape[1])).to(device)
            optimizer.zero_grad()
            logits_ER = model(batch.to(device), pairs_2E)
            (
                F.cross_entropy(logits_ER, labels_E, reduction="sum") / max(1, len(labels_E))
            ).backward()
            optimizer.step()
            schedule.step()
            advance(1)
    return model.cpu().eval()
