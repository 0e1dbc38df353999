"""The NSM as published. An instruction does not depend on the current state, so all nodes and
edges are scored for all steps at once, and a step only moves probability.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from supervqa.config import NsmConfig, Shapes
from supervqa.data.batch import Batch
from supervqa.data.examples import Examples, Targets
from supervqa.data.scene_graphs import SceneBatch
from supervqa.models.base import Scores
from supervqa.models.masking import masked_softmax
from supervqa.models.nsm.base import Nsm, uniform
from supervqa.models.nsm.concepts import expected
from supervqa.models.nsm.geometric import scatter, softmax
from supervqa.models.nsm.instructions import Decoder, last_state

_QUESTION_GAIN, _ANSWER_LENGTH = 0.3, 4


class PaperNsm(Nsm):
    def __init__(self, config: NsmConfig, shapes: Shapes) -> None:
        super().__init__(config, shapes)
        width = config.width
        self.encoder = nn.LSTM(width, width, batch_first=True)
        self.decoder = Decoder(width, config.steps + 1)
        self.maps = nn.ParameterList(torch.eye(width) for _ in range(shapes.properties))
        # Positive, so that a match scores high from the start.
        self.state_weight_D, self.edge_weight_D = (nn.Parameter(torch.rand(width)) for _ in "se")
        self.any_edge_D = nn.Parameter(torch.zeros(width))
        self.hidden = nn.Linear(2 * width, 2 * width)
        self.classify = nn.Linear(2 * width, shapes.answers, bias=False)

    @torch.no_grad()
    def remember(self, examples: Examples, targets: Targets) -> None:
        super().remember(examples, targets)
        if self.config.start == "text":
            self._start_from(targets.answers_AE.float())

    def _start_from(self, answers_AE: Tensor) -> None:
        """Half of the hidden layer passes on what was read, which then speaks for like answers."""
        width = self.config.width
        self.hidden.weight[width:] *= _QUESTION_GAIN
        self.hidden.weight[width:, width:] = torch.eye(width)
        answers_AD = F.normalize(self.concepts.narrowed(answers_AE), dim=1)
        self.classify.weight[:, width:] = _ANSWER_LENGTH * answers_AD

    def scores(self, batch: Batch) -> Scores:
        assert batch.scenes
        scenes, real_BL = batch.scenes, batch.real_words_BL
        B, N = len(real_BL), self.config.steps
        words_BLD = self.dropout(self.concepts.words(scenes))
        question_BD = last_state(self.encoder(words_BLD)[0], real_BL)
        attention_BND = self.decoder(question_BD) @ words_BLD.mT
        attention_BNL = masked_softmax(attention_BND.float(), real_BL[:, None])
        orders_BND = (attention_BNL @ words_BLD).float()
        kinds_BNY = (orders_BND @ self.concepts.properties().T).float().softmax(-1)

        terms_UD = self.dropout(self.concepts.terms(scenes))
        # Without concepts, a node is one vector, and has no property to be chosen.
        property_SP = scenes.property_U[scenes.terms_SP] * self.config.concepts
        kinds_SNP = kinds_BNY[scenes.graph_S].take_along_dim(property_SP[:, None], 2)
        shares_SNP = kinds_SNP * scenes.shares_SP[:, None]
        visits = [uniform(scenes, B)]
        if N:
            states_SN, edges_JN = self._relevance(
                scenes, terms_UD, orders_BND[:, :N], shares_SNP[:, :N]
            )
            by_state_SN = softmax(states_SN, scenes.graph_S, num_nodes=B)
            follows_SN = kinds_BNY[:, :N, -1][scenes.graph_S]
            for edges_J, by_state_S, follows_S in zip(
                edges_JN.T, by_state_SN.T, follows_SN.T, strict=True
            ):
                by_edge_S = softmax(
                    self._flow(scenes, visits[-1], edges_J), scenes.graph_S, num_nodes=B
                )
                visits.append(torch.lerp(by_state_S, by_edge_S, follows_S))

        read_SD = visits[-1][:, None] * expected(scenes.terms_SP, shares_SNP[:, N], terms_UD)
        both_BD = torch.cat([question_BD, scatter(read_SD, scenes.graph_S, dim_size=B)], 1)
        logits_BA = self.classify(self.dropout(F.elu(self.hidden(self.dropout(both_BD)))))
        return self.traced(logits_BA, attention_BNL[:, :N], visits, scenes)

    def _relevance(
        self, scenes: SceneBatch, terms_UD: Tensor, orders_BND: Tensor, shares_SNP: Tensor
    ) -> tuple[Tensor, Tensor]:
        """At each step, of each node and kind of edge. Without relations, a graph has one kind."""
        S, N, P = shares_SNP.shape
        if self.config.concepts:
            parts = zip(terms_UD.split(scenes.terms_by_property), self.maps, strict=True)
            mapped_UD = torch.cat([F.linear(part, map_DD) for part, map_DD in parts])
        else:
            mapped_UD = F.linear(terms_UD, self.maps[0])
        terms_IP = scenes.terms_SP.repeat_interleave(N, 0)
        states_SND = expected(terms_IP, shares_SNP.reshape(-1, P), mapped_UD).view(S, N, -1)
        states_SND = F.elu(orders_BND.index_select(0, scenes.graph_S) * states_SND)
        if self.config.relations:
            edges_JD = expected(scenes.terms_JK, scenes.shares_JK, mapped_UD)
            edges_JND = F.elu(orders_BND.index_select(0, scenes.graph_J) * edges_JD[:, None])
        else:
            edges_JND = F.elu(orders_BND * self.any_edge_D)
        return (states_SND @ self.state_weight_D).float(), (edges_JND @ self.edge_weight_D).float()

    def _flow(self, scenes: SceneBatch, visits_S: Tensor, edges_J: Tensor) -> Tensor:
        if not self.config.relations:
            return (1 - visits_S) * edges_J[scenes.graph_S]
        sources_E, targets_E = scenes.ends_2E
        carried_E = visits_S[sources_E] * edges_J[scenes.kind_E]
        flow_S: Tensor = scatter(carried_E, targets_E, dim_size=len(visits_S))
        return flow_S
