"""What both designs of the Neural State Machine share."""

import torch
from torch import Tensor, nn

from supervqa.config import NsmConfig, Shapes
from supervqa.data.examples import Examples, Targets
from supervqa.data.scene_graphs import SceneBatch
from supervqa.models.base import Model, Scores
from supervqa.models.nsm.concepts import Concepts
from supervqa.models.nsm.geometric import scatter, to_dense_batch


class Nsm(Model):
    KIND = "nsm"

    def __init__(self, config: NsmConfig, shapes: Shapes) -> None:
        super().__init__(shapes)
        self.config = config
        self.concepts = Concepts(config, shapes)
        self.dropout = nn.Dropout(config.dropout)

    def remember(self, examples: Examples, targets: Targets) -> None:
        self.concepts.remember(examples)

    def transferable(self) -> dict[str, Tensor]:
        return super().transferable() | dict(self.concepts.named_buffers("concepts"))

    def traced(
        self, logits_BA: Tensor, attention_BNL: Tensor, visits: list[Tensor], scenes: SceneBatch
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


def uniform(scenes: SceneBatch, count: int) -> Tensor:
    ones_S = torch.ones_like(scenes.boxes_S4[:, 0])
    sizes_B: Tensor = scatter(ones_S, scenes.graph_S, dim_size=count)
    return 1 / sizes_B[scenes.graph_S]
