"""From the routed memory to a score for each answer. S is the head's width, I its items."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from supervqa.batch import Batch
from supervqa.masking import zero_padding
from supervqa.settings import ModelSettings, Shapes

_STATE_WIDTH = 1024
# Pretrained vectors enter longer than the network's own, which is the quicker to overfit.
_TEXT_LENGTH, _FUSED_LENGTH = 10, 3
# Direct votes have to grow large. Scaled up, they get there before the rest can memorise.
_VOTE_GAIN = 10


class ClassifierHead(nn.Module):
    """The paper's: one linear map to a fixed list of answers [16]."""

    def __init__(self, settings: ModelSettings, shapes: Shapes) -> None:
        super().__init__()
        self.classify = nn.Linear(settings.width, shapes.answers, bias=False)

    def forward(self, fused_BD: Tensor, memory_BND: Tensor, batch: Batch) -> Tensor:
        logits_BA: Tensor = self.classify(fused_BD)
        return logits_BA


class EvidenceHead(nn.Module):
    """Scores an answer by its text, and by the label and the path concept nearest to it."""

    def __init__(self, settings: ModelSettings, shapes: Shapes) -> None:
        super().__init__()
        width, text_width = settings.width, shapes.text_width
        self.answers_AE = nn.Buffer(torch.zeros(shapes.answers, text_width))
        self.state = nn.Sequential(
            nn.Dropout(settings.dropout),
            nn.Linear(width + 2 * text_width, _STATE_WIDTH),
            nn.GELU(),
            nn.Dropout(min(2 * settings.dropout, 0.5)),
        )
        self.classify = nn.Linear(_STATE_WIDTH, shapes.answers, bias=False)
        self.describe = nn.Linear(_STATE_WIDTH, text_width + 1)
        self.regions = _Voter(settings, width, shapes.region_width - text_width + 2, concepts=1)
        self.paths = _Voter(settings, text_width, clues=7, concepts=2) if settings.paths else None

    def forward(self, fused_BD: Tensor, memory_BND: Tensor, batch: Batch) -> Tensor:
        question_BE = batch.question_BE
        real_BN, real_BK = batch.real_regions_BN, batch.real_paths_BK
        E = question_BE.shape[-1]
        regions_BNF = zero_padding(batch.regions_BNF, real_BN)
        labels_BNE = regions_BNF[..., :E]
        gist_BE = F.normalize(labels_BNE.sum(1), dim=-1)
        summaries = [
            _FUSED_LENGTH * F.normalize(fused_BD, dim=-1),
            _TEXT_LENGTH * question_BE,
            _TEXT_LENGTH * gist_BE,
        ]
        state_BS = self.state(torch.cat(summaries, -1))
        described_BE, echo_B1 = self.describe(state_BS).split(E, -1)
        expected_BE = described_BE + echo_B1 * question_BE
        logits_BA: Tensor = expected_BE @ self.answers_AE.T + self.classify(state_BS)
        probes_BE2 = 2 * torch.stack([question_BE, F.normalize(expected_BE, dim=-1)], -1)

        memory_BND = F.layer_norm(zero_padding(memory_BND, real_BN), memory_BND.shape[-1:])
        clues = [regions_BNF[..., E:], labels_BNE @ probes_BE2]
        votes_BN2 = self.regions(memory_BND, torch.cat(clues, -1), state_BS)
        logits_BA = logits_BA + self._support(labels_BNE, votes_BN2)
        if self.paths is None:
            return logits_BA

        paths_BKE = zero_padding(batch.paths_BKE, real_BK)
        concepts_BK2E = torch.where(real_BK[..., None, None], batch.path_concepts_BK2E, 0)
        clues = [
            paths_BKE @ probes_BE2,
            (concepts_BK2E @ probes_BE2[:, None]).flatten(2),
            1 / real_BK.cumsum(1).clamp(min=1)[..., None],
        ]
        votes_BI2 = self.paths(paths_BKE * E**0.5, torch.cat(clues, -1), state_BS)
        return logits_BA + self._support(concepts_BK2E.flatten(1, 2), votes_BI2)

    def _support(self, items_BIE: Tensor, votes_BI2: Tensor) -> Tensor:
        """What each answer gets from its nearest item. Padding is zero, and so near to nothing."""
        likeness_BA, nearest_BA = (items_BIE @ self.answers_AE.T).max(1)
        near_BA = likeness_BA.relu().square()
        if_near_BA, if_same_BA = (votes.gather(1, nearest_BA) for votes in votes_BI2.unbind(-1))
        return if_near_BA * near_BA + if_same_BA * near_BA.square().square()


class _Voter(nn.Module):
    """How strongly an item's concepts speak for answers near to them, and for those they match."""

    def __init__(self, settings: ModelSettings, item_width: int, clues: int, concepts: int) -> None:
        super().__init__()
        self.dropout = nn.Dropout(settings.dropout)
        self.items = nn.Linear(item_width + clues, settings.width)
        self.state = nn.Linear(_STATE_WIDTH, settings.width)
        self.vote = nn.Linear(settings.width, 2 * concepts)
        self.direct_vote = nn.Linear(clues, 2 * concepts)
        nn.init.zeros_(self.direct_vote.weight)
        nn.init.zeros_(self.direct_vote.bias)

    def forward(self, items_BIX: Tensor, clues_BIC: Tensor, state_BS: Tensor) -> Tensor:
        hidden_BID = self.items(torch.cat([self.dropout(items_BIX), clues_BIC], -1))
        hidden_BID = self.dropout(F.gelu(hidden_BID + self.state(state_BS)[:, None]))
        votes_BIV: Tensor = self.vote(hidden_BID) + _VOTE_GAIN * self.direct_vote(clues_BIC)
        return votes_BIV.reshape(len(votes_BIV), -1, 2)
