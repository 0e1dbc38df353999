"""From the routed memory to a score for each answer.

S is the head's width, and L the A training answers followed by the question's C candidates.

The evidence head adds the logits of a scorer and a reader, each trained on its own loss. Rare
answers have no weights of their own, so what is learnt on them carries over to unseen ones.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from supervqa.config import Shapes, SuperConfig
from supervqa.data.batch import Batch
from supervqa.models.base import NEVER, Scores
from supervqa.models.masking import real_products, zero_padding
from supervqa.models.super.evidence import EvidenceScorer, Voter, nearest_votes

STATE_WIDTH = 1024
# Pretrained vectors enter longer than the network's own, which is the quicker to overfit.
_TEXT_LENGTH, _FUSED_LENGTH = 10, 3


class ClassifierHead(nn.Module):
    """The paper's: one linear map to a fixed list of answers [16]."""

    def __init__(self, config: SuperConfig, shapes: Shapes) -> None:
        super().__init__()
        self.classify = nn.Linear(config.width, shapes.answers, bias=config.answer_bias)

    def forward(self, fused_BD: Tensor, memory_BND: Tensor, batch: Batch) -> Scores:
        logits_BA = self.classify(fused_BD)
        return Scores(logits_BA, (logits_BA,))


class EvidenceHead(nn.Module):
    """The sum of two experts: one reads SUPER's output, and a small one scores the evidence.

    They are trained apart. Together, the reader would memorise the training answers, and leave the
    scorer nothing to learn from.
    """

    def __init__(self, config: SuperConfig, shapes: Shapes) -> None:
        super().__init__()
        self.answers_AE = nn.Buffer(torch.zeros(shapes.answers, shapes.text_width))
        self.reader_share = config.reader_share
        self.reader = _Reader(config, shapes)
        self.scorer = EvidenceScorer(config, shapes)

    def forward(self, fused_BD: Tensor, memory_BND: Tensor, batch: Batch) -> Scores:
        scored_BL, support_BP2 = self.scorer(batch, self.answers_AE)
        is_empty_BL = scored_BL <= NEVER
        read_BL = self.reader(fused_BD, memory_BND, batch, self.answers_AE).float()
        logits_BL = (scored_BL + self.reader_share * read_BL).masked_fill(is_empty_BL, NEVER)
        return Scores(logits_BL, (scored_BL, read_BL.masked_fill(is_empty_BL, NEVER)), support_BP2)


def reading_layer(config: SuperConfig, text_width: int, texts: int) -> nn.Module:
    """Takes what `summary` gives."""
    return nn.Sequential(
        nn.Dropout(config.dropout),
        nn.Linear(config.width + texts * text_width, STATE_WIDTH),
        nn.GELU(),
        nn.Dropout(min(2 * config.dropout, 0.5)),
    )


def summary(fused_BD: Tensor, *texts_BE: Tensor) -> Tensor:
    fused_BD = _FUSED_LENGTH * F.normalize(fused_BD, dim=-1)
    return torch.cat([fused_BD, _TEXT_LENGTH * torch.cat(texts_BE, -1)], -1)


class _Reader(nn.Module):
    """Scores an answer by how well its text fits, and by the label that is nearest to it.

    Only frequent answers have weights of their own, so what is learnt on rare ones carries over to
    those never seen.
    """

    def __init__(self, config: SuperConfig, shapes: Shapes) -> None:
        super().__init__()
        width, text_width = config.width, shapes.text_width
        self.state = reading_layer(config, text_width, texts=3)
        self.classify = nn.Linear(STATE_WIDTH, shapes.frequent_answers, bias=False)
        self.describe = nn.Linear(STATE_WIDTH, text_width + 1)
        self.labelled = shapes.labelled_regions
        if self.labelled:
            self.from_memory = nn.Linear(width, Voter.WIDTH, bias=False)
            self.from_state = nn.Linear(STATE_WIDTH, Voter.WIDTH, bias=False)
            self.regions = Voter(shapes.region_width - text_width + 2)

    def forward(
        self, fused_BD: Tensor, memory_BND: Tensor, batch: Batch, answers_AE: Tensor
    ) -> Tensor:
        assert batch.evidence
        question_BE, real_BN = batch.question_BE, batch.real_regions_BN
        candidates_BCE = batch.evidence.candidates_BCE
        A, E = answers_AE.shape
        if self.labelled:
            regions_BNF = zero_padding(batch.regions_BNF, real_BN)
            labels_BNE = regions_BNF[..., :E]
        else:
            labels_BNE = zero_padding(candidates_BCE, batch.evidence.seen_BC)
        gist_BE = F.normalize(labels_BNE.sum(1), dim=-1)
        state_BS = self.state(summary(fused_BD, question_BE, batch.evidence.topic_BE, gist_BE))
        described_BE, echo_B1 = self.describe(state_BS).split(E, -1)
        expected_BE = described_BE + echo_B1 * question_BE
        classified_BA = F.pad(self.classify(state_BS), (0, A - self.classify.out_features))
        fits_BC = (candidates_BCE @ expected_BE[..., None])[..., 0]
        read_BL = torch.cat([expected_BE @ answers_AE.T + classified_BA, fits_BC], 1)
        if not self.labelled:
            return read_BL

        probes_BE2 = 2 * torch.stack([question_BE, F.normalize(expected_BE, dim=-1)], -1)
        memory_BND = F.layer_norm(zero_padding(memory_BND, real_BN), memory_BND.shape[-1:])
        votes_BN2 = self.regions(
            torch.cat([regions_BNF[..., E:], labels_BNE @ probes_BE2], -1),
            self.from_memory(memory_BND) + self.from_state(state_BS)[:, None],
        )
        products = real_products(labels_BNE, real_BN, answers_AE), labels_BNE @ candidates_BCE.mT
        return read_BL + torch.cat([nearest_votes(each, votes_BN2) for each in products], 1)
