"""From the routed memory to a score for each answer."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from supervqa.batch import Batch
from supervqa.masking import zero_padding
from supervqa.settings import ModelSettings, Shapes


class ClassifierHead(nn.Module):
    """The paper's: one linear map to a fixed list of answers [16]."""

    def __init__(self, settings: ModelSettings, shapes: Shapes) -> None:
        super().__init__()
        self.classify = nn.Linear(settings.width, shapes.answers, bias=False)

    def forward(self, fused_BD: Tensor, memory_BND: Tensor, batch: Batch) -> Tensor:
        logits_BA: Tensor = self.classify(fused_BD)
        return logits_BA


class EvidenceHead(nn.Module):
    """Also scores an answer by its text, and by its likeness to each label and path concept."""

    answers_AE: Tensor

    def __init__(self, settings: ModelSettings, shapes: Shapes) -> None:
        super().__init__()
        width, text_width = settings.width, shapes.text_width
        self.register_buffer("answers_AE", torch.zeros(shapes.answers, text_width))
        self.dropout = nn.Dropout(settings.dropout)
        self.sentence = nn.Linear(text_width, width)
        self.norm = nn.LayerNorm(width)
        self.classify = nn.Linear(width, shapes.answers)
        self.describe = nn.Linear(width, text_width)
        self.regions = _Voter(settings, width + shapes.region_width - text_width + 2, votes=1)
        self.paths = _Voter(settings, text_width + 7, votes=2)

    def forward(self, fused_BD: Tensor, memory_BND: Tensor, batch: Batch) -> Tensor:
        E = batch.question_BE.shape[-1]
        fused_BD = fused_BD + self.sentence(self.dropout(batch.question_BE * E**0.5))
        state_BD = self.dropout(F.gelu(self.norm(fused_BD)))
        expected_BE = self.describe(state_BD)
        logits_BA: Tensor = self.classify(state_BD) + expected_BE @ self.answers_AE.T
        probes_BE2 = torch.stack([batch.question_BE, F.normalize(expected_BE, dim=-1)], -1) * 4

        real_BN = batch.real_regions_BN
        regions_BNF = zero_padding(batch.regions_BNF, real_BN)
        labels_BNE = regions_BNF[..., :E]
        memory_BND = F.layer_norm(zero_padding(memory_BND, real_BN), memory_BND.shape[-1:])
        clues = [memory_BND, regions_BNF[..., E:], labels_BNE @ probes_BE2]
        votes_BN2 = self.regions(torch.cat(clues, -1), state_BD)

        real_BK = batch.real_paths_BK
        paths_BKE = zero_padding(batch.paths_BKE, real_BK)
        concepts_BIE = zero_padding(batch.path_concepts_BK2E.flatten(2), real_BK)
        concepts_BIE = concepts_BIE.unflatten(2, (2, E)).flatten(1, 2)
        rank_BK1 = 2 / real_BK.cumsum(1).clamp(min=1)[..., None]
        likeness_BK4 = (concepts_BIE @ probes_BE2).unflatten(1, (-1, 2)).flatten(2)
        clues = [paths_BKE * E**0.5, paths_BKE @ probes_BE2, likeness_BK4, rank_BK1]
        votes_BI2 = torch.cat([votes_BN2, self.paths(torch.cat(clues, -1), state_BD)], 1)

        # Padding has zero vectors, so it is like no answer and its votes count for nothing.
        near_BIA = (torch.cat([labels_BNE, concepts_BIE], 1) @ self.answers_AE.T).relu_().square_()
        same_BIA = near_BIA.square().square_()
        votes_B2I = votes_BI2.mT
        return logits_BA + (votes_B2I[:, :1] @ near_BIA + votes_B2I[:, 1:] @ same_BIA)[:, 0]


class _Voter(nn.Module):
    """How strongly each item speaks for answers near to it, and for answers that match it."""

    def __init__(self, settings: ModelSettings, clue_width: int, votes: int) -> None:
        super().__init__()
        self.dropout = nn.Dropout(settings.dropout)
        self.clues = nn.Linear(clue_width, settings.width)
        self.state = nn.Linear(settings.width, settings.width)
        self.vote = nn.Linear(settings.width, 2 * votes)

    def forward(self, clues_BIC: Tensor, state_BD: Tensor) -> Tensor:
        hidden_BID = F.gelu(self.clues(clues_BIC) + self.state(state_BD)[:, None])
        votes_BIV: Tensor = self.vote(self.dropout(hidden_BID))
        return votes_BIV.unflatten(2, (-1, 2)).flatten(1, 2)
