"""What both designs of the machine share."""

import torch
from torch import Tensor, nn

from supervqa.examples import Examples, Targets
from supervqa.graphs import Scenes
from supervqa.network import Network, Scores
from supervqa.nsm.concepts import Concepts
from supervqa.nsm.geometric import scatter, to_dense_batch
from supervqa.settings import MachineSettings, Shapes


class StateMachine(Network):
    KIND = "nsm"

    def __init__(self, settings: MachineSettings, shapes: Shapes) -> None:
        super().__init__(shapes)
        self.settings = settings
        self.concepts = Concepts(settings, shapes)
        self.dropout = nn.Dropout(settings.dropout)

    def remember(self, examples: Examples, targets: Targets) -> None:
        self.concepts.remember(examples)

    def traced(
        self, logits_BA: Tensor, attention_BNL: Tensor, visits: list[Tensor], scenes: Scenes
    ) -> Scores:
        """`visits` has the distribution over the nodes at the start, and after each step."""
        if self.training:
            return Scores(logits_BA, (logits_BA,))
        visits_BSN, _ = to_dense_batch(
            torch.stack(visits, 1)[:, 1:],
            scenes.graph_S,
            max_num_nodes=scenes.most_nodes,
            batch_size=len(logits_BA),
        )
        return Scores(logits_BA, (logits_BA,), words_BNL=attention_BNL, visits_BNS=visits_BSN.mT)


def uniform(scenes: Scenes, count: int) -> Tensor:
    ones_S = torch.ones_like(scenes.boxes_S4[:, 0])
    sizes_B: Tensor = scatter(ones_S, scenes.graph_S, dim_size=count)
    return 1 / sizes_B[scenes.graph_S]
