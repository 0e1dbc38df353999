"""The whole network: inputs, T iterations of the shared layer, and the answer head."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from supervqa.config import Shapes, SuperConfig
from supervqa.data.batch import Batch
from supervqa.data.examples import Examples, Targets
from supervqa.models.base import Model, Scores
from supervqa.models.linear import Projection
from supervqa.models.masking import mean_weights, zero_padding
from supervqa.models.super.choices import ChoiceHead, EvidenceChoiceHead
from supervqa.models.super.heads import ClassifierHead, EvidenceHead
from supervqa.models.super.initialisation import (
    MATCHING,
    MEMORY_GAIN,
    QUESTION_GAIN,
    TextSpace,
    prior_logits,
    text_space,
)
from supervqa.models.super.layer import SuperLayer
from supervqa.models.super.question import QuestionEncoder

_OPEN_HEADS = ClassifierHead, EvidenceHead
_CHOICE_HEADS = ChoiceHead, EvidenceChoiceHead
# The evidence scorer is too small to overfit, and slow to learn at the rate that suits the rest.
_SCORER_RATE_FACTOR = 6


class Super(Model):
    KIND = "super"
    HAS_STATIC_STEP = True

    def __init__(self, config: SuperConfig, shapes: Shapes) -> None:
        super().__init__(shapes)
        self.config, self.text_width = config, shapes.text_width
        self.routed_modules = config.modules
        self.has_router = config.iterations > 0 and config.router != "none"
        self.dropout = nn.Dropout(config.dropout)
        self.regions = Projection(shapes.region_width, config.width)
        self.question = QuestionEncoder(config, shapes.text_width)
        reads_paths = config.iterations and "knowledge" in config.modules
        self.paths = Projection(shapes.path_width, config.width) if reads_paths else None
        self.layer = SuperLayer(config) if config.iterations else None
        self.from_memory = Projection(config.width, config.width)
        self.from_question = Projection(config.width, config.width)
        plain, scored = _CHOICE_HEADS if shapes.choices else _OPEN_HEADS
        self.head = (scored if config.answer_head == "evidence" else plain)(config, shapes)
        # Text vectors have unit length, and layers are initialised for inputs of unit variance.
        scale_F = torch.ones(shapes.region_width)
        scale_F[: shapes.text_width * shapes.labelled_regions] = shapes.text_width**0.5
        self.region_scale_F = nn.Buffer(scale_F, persistent=False)

    @property
    def shapes(self) -> Shapes:
        """Those that it was made with, but for neighbours that it has inherited since."""
        if not isinstance(self.head, EvidenceHead):
            return self._shapes
        count, each = self.head.scorer.neighbours.slots_MS.shape
        return replace(self._shapes, neighbours=count, answers_each=each)

    @torch.no_grad()
    def remember(self, examples: Examples, targets: Targets) -> None:
        if isinstance(self.head, EvidenceHead):
            self.head.answers_AE.copy_(targets.answers_AE)
            self.head.scorer.neighbours.remember(examples, targets)
        if isinstance(self.head, ClassifierHead) and self.config.answer_bias:
            self.head.classify.bias.copy_(prior_logits(targets))
        if self.config.start != "random":
            texts_IE = examples.vectors_TE[1:] if self.shapes.choices else targets.answers_AE
            self._start_from(text_space(texts_IE.float(), self.config.width))

    def _start_from(self, space: TextSpace) -> None:
        config, shapes = self.config, self.shapes
        self.question.start_from(space.words_DE)
        nn.init.eye_(self.from_question.weight).mul_(QUESTION_GAIN)
        nn.init.eye_(self.from_memory.weight).mul_(MEMORY_GAIN)
        if shapes.labelled_regions:
            self.regions.weight[:, : shapes.text_width] = space.things_DE
        if self.paths and config.path_encoder == "text" and shapes.path_width == shapes.text_width:
            self.paths.weight.copy_(space.things_DE)
        if self.layer:
            self.layer.start_by_passing_on()
        if config.start == "matching":
            self._start_by_matching()
        if isinstance(self.head, ClassifierHead):
            self.head.classify.weight.copy_(space.answers_ID)
        elif isinstance(self.head, ChoiceHead):
            self.head.describe.weight.copy_(space.things_DE.T)

    def _start_by_matching(self) -> None:
        nn.init.eye_(self.from_memory.weight).mul_(MATCHING.from_memory)
        nn.init.zeros_(self.question.word_weight.weight)
        if self.layer:
            self.layer.start_by_matching()

    def answer_vectors(self) -> Tensor | None:
        return self.head.answers_AE if isinstance(self.head, EvidenceHead) else None

    def inherit(self, parent: Model, slots_A: Tensor) -> None:
        if isinstance(self.head, EvidenceHead) and isinstance(parent.head, EvidenceHead):
            self.head.scorer.neighbours.extend(parent.head.scorer.neighbours, slots_A)

    def parameter_groups(self) -> dict[float, list[nn.Parameter]]:
        if not isinstance(self.head, EvidenceHead | EvidenceChoiceHead):
            return super().parameter_groups()
        faster = dict.fromkeys(self.head.scorer.parameters())
        others = [each for each in self.parameters() if each not in faster]
        return {1: others, _SCORER_RATE_FACTOR: list(faster)}

    def compile_core(self) -> None:
        if self.layer:
            self.layer.compile()

    def scores(self, batch: Batch) -> Scores:
        real_BN, real_BK = batch.real_regions_BN, batch.real_paths_BK
        scale = self.text_width**0.5
        regions_BNF = zero_padding(batch.regions_BNF, real_BN).mul_(self.region_scale_F)
        words_BLE = batch.words_BLE
        if self.config.words_in_context:
            words_BLE = words_BLE / 2 + batch.question_BE[:, None]
        question = self.question(self.dropout(words_BLE * scale), batch.real_words_BL)
        paths_BKD = batch.paths_BKE
        if self.paths:
            paths_BKE = zero_padding(batch.paths_BKE, real_BK) * self.paths.in_features**0.5
            paths_BKD = self.paths(self.dropout(paths_BKE))
        memory_BND = self.regions(self.dropout(regions_BNF))
        gates_BTMM = None
        if self.layer:
            memory_BND, gates_BTMM = self.layer(memory_BND, real_BN, question, paths_BKD, real_BK)
        pooled_B1D = mean_weights(real_BN, memory_BND.dtype) @ memory_BND
        fused_B1D = self.from_memory(pooled_B1D) + self.from_question(question.pooled_B1D)
        scores: Scores = self.head(fused_B1D[:, 0], memory_BND, batch)
        return scores._replace(gates_BTMM=gates_BTMM)
