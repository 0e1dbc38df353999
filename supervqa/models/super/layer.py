"""The one layer that all iterations share: routing, gating agreements and memory [2 to 8]."""

import torch
from torch import Tensor, nn

from supervqa.config import SuperConfig
from supervqa.models.linear import Projection
from supervqa.models.masking import masked_softmax, mean_weights
from supervqa.models.super.fused import product_energy, weighted_sum
from supervqa.models.super.initialisation import GATE_BRAKE, MATCHING
from supervqa.models.super.modules import (
    BoundModule,
    FocalContext,
    GlobalReduction,
    KnowledgeModule,
    LocalSemantic,
)
from supervqa.models.super.question import EncodedQuestion


class SuperLayer(nn.Module):
    def __init__(self, config: SuperConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.focal = FocalContext(config) if config.focal_context else None
        self.reduction = GlobalReduction(config) if config.global_reduction else None
        self.semantic = LocalSemantic(config) if config.local_semantic else None
        self.knowledge = KnowledgeModule(config) if "knowledge" in config.modules else None
        count = len(config.modules)
        if config.router == "learned":
            self.routers = nn.ModuleList(nn.Linear(width, count, bias=False) for _ in range(count))
        if config.memory:
            self.update, self.reset, self.recall, self.absorb = (
                Projection(width, width) for _ in range(4)
            )

    def start_by_passing_on(self) -> None:
        width = self.config.width
        for router in self.routers if self.config.router == "learned" else ():
            router.get_parameter("weight").sub_(GATE_BRAKE / width)
        if self.config.memory:
            nn.init.eye_(self.absorb.weight)

    def start_by_matching(self) -> None:
        """The memory takes in the regions that are like the question, and keeps out the rest.

        A scale of sigmoid(-q) lowers a region's mean by its dot product with q. The update gate
        opens where that mean is negative.
        """
        for module, gain in (self.reduction, MATCHING.question), (self.semantic, MATCHING.word):
            if module:
                nn.init.eye_(module.scale.weight).mul_(-gain)
                nn.init.zeros_(module.scale.bias)
                nn.init.zeros_(module.shift.weight)
                nn.init.constant_(module.shift.bias, MATCHING.threshold)
        for weight in self.semantic.affinity.parameters() if self.semantic else ():
            nn.init.eye_(weight).mul_(MATCHING.affinity)
        if self.config.memory:
            self.update.weight.mul_(MATCHING.noise).sub_(MATCHING.update / self.config.width)
            nn.init.eye_(self.absorb.weight).mul_(MATCHING.absorb)

    def forward(
        self,
        regions_BND: Tensor,
        real_BN: Tensor,
        question: EncodedQuestion,
        paths_BKD: Tensor,
        real_BK: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The memory after the last iteration, whose padded rows mean nothing, and all gates."""
        bound: list[BoundModule | None] = [
            self.focal.bind(real_BN) if self.focal else None,
            (lambda x_BND: x_BND) if self.config.identity else None,
            self.reduction.bind(question) if self.reduction else None,
            self.semantic.bind(question) if self.semantic else None,
            self.knowledge.bind(paths_BKD, real_BK) if self.knowledge else None,
        ]
        modules = [module for module in bound if module]
        mean_B1N = mean_weights(real_BN, regions_BND.dtype)
        inputs = [regions_BND] * len(modules)
        memory_BND = question.pooled_B1D.to(regions_BND.dtype).expand_as(regions_BND)
        priors_BMN = torch.zeros(
            len(real_BN), len(modules), real_BN.shape[1], device=real_BN.device
        )
        gates = []
        for _ in range(self.config.iterations):
            gates.append(self._gates(inputs, mean_B1N))
            inputs = self._route(modules, inputs, gates[-1])
            if self.config.gating:
                priors_BMN = priors_BMN + self._agreement(inputs, memory_BND)
            agreed_BND = weighted_sum(self._coupling(priors_BMN, real_BN), inputs)
            memory_BND = self._reactivate(memory_BND, agreed_BND)
        return memory_BND, torch.stack(gates, 1).detach()

    def _gates(self, inputs: list[Tensor], mean_B1N: Tensor) -> Tensor:
        shape = len(mean_B1N), len(inputs), len(inputs)
        if self.config.router == "none":
            return mean_B1N.new_ones(shape)
        if self.config.router == "random":
            return mean_B1N.new_empty(shape).uniform_()
        logits = [router(mean_B1N @ x) for router, x in zip(self.routers, inputs, strict=True)]
        return torch.cat(logits, 1).sigmoid()

    def _route(
        self, modules: list[BoundModule], inputs: list[Tensor], gates_BMM: Tensor
    ) -> list[Tensor]:
        if self.config.normalised_gates:
            gates_BMM = gates_BMM * (2 / len(modules))
        outputs = [module(x) for module, x in zip(modules, inputs, strict=True)]
        routed_BMX = gates_BMM.mT @ torch.stack(outputs, 1).flatten(2)
        return [x.contiguous().view_as(inputs[0]) for x in routed_BMX.unbind(1)]

    def _agreement(self, inputs: list[Tensor], memory_BND: Tensor) -> Tensor:
        energy_BMN = product_energy(memory_BND, inputs)
        if self.config.scaled_agreement:
            energy_BMN = energy_BMN / self.config.width
        return energy_BMN / (1 + energy_BMN)

    def _coupling(self, priors_BMN: Tensor, real_BN: Tensor) -> Tensor:
        if self.config.agreement_over == "modules":
            return priors_BMN.softmax(1)
        return masked_softmax(priors_BMN, real_BN[:, None])

    def _reactivate(self, memory_BND: Tensor, agreed_BND: Tensor) -> Tensor:
        if not self.config.memory:
            return agreed_BND
        difference_BND = agreed_BND - memory_BND
        recalled_BND = self.recall(self.reset(difference_BND).sigmoid() * memory_BND)
        candidate_BND = recalled_BND + self.absorb(agreed_BND)
        return torch.lerp(memory_BND, candidate_BND, self.update(difference_BND).sigmoid())
