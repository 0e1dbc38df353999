"""Scores from evidence alone: a candidate's features, its paths, and similar training questions.

L is the A training answers followed by the C candidates, I some items, and D a voter's width.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from supervqa.config import Shapes, SuperConfig
from supervqa.data.batch import Batch, EvidenceBatch
from supervqa.models.base import NEVER
from supervqa.models.masking import real_products, zero_padding
from supervqa.models.super.neighbours import NeighbourMemory

_MOST_SEEN = 32
_RELATION_KINDS = 48
_SIMILARITY_WEIGHT, _SIMILARITY_GAIN = 0.5, 0.1
# Direct votes have to grow large. Scaled up, they get there in the few steps of a small data set.
_VOTE_GAIN, _FEATURE_GAIN, _QUESTION_GAIN, _MEANING_GAIN = 10, 3, 5, 1


class Voter(nn.Module):
    """Two votes for each item, from its features and their context."""

    WIDTH = 48

    def __init__(self, features: int) -> None:
        super().__init__()
        self.features = nn.Linear(features, self.WIDTH)
        self.vote = nn.Linear(self.WIDTH, 2, bias=False)
        self.direct_vote = nn.Linear(features, 2)
        nn.init.zeros_(self.direct_vote.weight)
        nn.init.zeros_(self.direct_vote.bias)

    def forward(self, features_BIX: Tensor, context_BID: Tensor) -> Tensor:
        hidden_BID = F.gelu(self.features(_FEATURE_GAIN * features_BIX) + context_BID)
        votes_BI2: Tensor = self.vote(hidden_BID) + _VOTE_GAIN * self.direct_vote(features_BIX)
        return votes_BI2


def nearest_votes(similarity_BIA: Tensor, votes_BI2: Tensor) -> Tensor:
    """What each answer gets from its nearest item: one vote if near, and one if the same."""
    similarity_BA, nearest_BA = similarity_BIA.max(1)
    near_BA = similarity_BA.relu().square()
    if_near_BA, if_same_BA = (votes.gather(1, nearest_BA) for votes in votes_BI2.unbind(-1))
    return if_near_BA * near_BA + if_same_BA * near_BA.square()


class EvidenceScorer(nn.Module):
    def __init__(self, config: SuperConfig, shapes: Shapes) -> None:
        super().__init__()
        self.dropout = nn.Dropout(config.dropout)
        self.neighbours = NeighbourMemory(shapes)
        self.candidates = Voter(shapes.candidate_features + NeighbourMemory.VIEWS + 2)
        self.meaning = nn.Linear(shapes.text_width, Voter.WIDTH, bias=False)
        # It starts as a good guess, which stands if the training pictures have no pixels.
        self.similarity_gate = nn.Linear(shapes.text_width, 1)
        for parameter in (self.meaning.weight, *self.similarity_gate.parameters()):
            nn.init.zeros_(parameter)
        self.context = nn.Linear(shapes.text_width, Voter.WIDTH, bias=False)
        self.paths = _PathVoter(shapes) if config.paths else None

    def forward(self, batch: Batch, answers_AE: Tensor) -> tuple[Tensor, Tensor | None]:
        """The logits, and each path's support for the two ends of its last fact."""
        assert batch.evidence
        evidence = batch.evidence
        real_BC, slots_BC = evidence.real_candidates_BC, evidence.slots_BC
        after_answers = 0, real_BC.shape[1]
        question_BE = self.dropout(_QUESTION_GAIN * batch.question_BE)
        recalled_BA, views_BVA = self.neighbours(batch)
        views_BVC = F.pad(views_BVA, after_answers).take_along_dim(slots_BC[:, None], 2)
        candidates_BCE = zero_padding(evidence.candidates_BCE, real_BC)
        similarity_BC2 = candidates_BCE @ torch.stack([batch.question_BE, evidence.topic_BE], -1)
        features = evidence.candidate_features_BCX, views_BVC.mT / _FEATURE_GAIN, similarity_BC2
        context_BCD = self.context(question_BE)[:, None] + _MEANING_GAIN * self.meaning(
            candidates_BCE
        )
        votes_BC2 = self.candidates(torch.cat(features, -1), context_BCD)
        own_BC, if_near_BC = votes_BC2.to(recalled_BA.dtype).unbind(-1)
        support_BP2 = None
        if self.paths:
            support_BP2 = self.paths(evidence, question_BE).to(own_BC.dtype)
            ends_BI = evidence.ends_BP2.flatten(1)
            # So a path can only add to the score of the concepts that it names.
            totals_BC = torch.zeros_like(own_BC).scatter_add(1, ends_BI, support_BP2.flatten(1))
            own_BC = own_BC + totals_BC.log1p()

        # An answer that is no candidate shares in the evidence of the nearest thing that is seen.
        seen_BI = evidence.seen_BC[:, :_MOST_SEEN]
        similarity_BIA = real_products(candidates_BCE[:, :_MOST_SEEN], seen_BI, answers_AE)
        near_BA = nearest_votes(similarity_BIA, torch.stack([if_near_BC, own_BC], -1))
        near_BL = F.pad(near_BA, after_answers, value=NEVER)
        # Two spellings of an answer have one place, which takes the better of their scores.
        best_BL = torch.full_like(near_BL, NEVER).scatter_reduce(
            1, slots_BC, own_BC.masked_fill(~real_BC, NEVER), "amax"
        )
        scored_BL = torch.where(best_BL > NEVER, best_BL, near_BL)
        if evidence.similarity_BL is not None:
            weight_B1 = _SIMILARITY_WEIGHT + _SIMILARITY_GAIN * self.similarity_gate(question_BE)
            scored_BL = scored_BL + weight_B1 * evidence.similarity_BL * (scored_BL > NEVER)
        return scored_BL + F.pad(recalled_BA, after_answers), support_BP2


class _PathVoter(nn.Module):
    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        self.voter = Voter(shapes.path_features)
        self.context = nn.Linear(shapes.text_width, Voter.WIDTH, bias=False)
        self.first, self.last = (nn.Embedding(_RELATION_KINDS, Voter.WIDTH) for _ in range(2))
        self.implied = nn.Linear(shapes.text_width, _RELATION_KINDS)
        for parameter in (self.first.weight, self.last.weight, *self.implied.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, evidence: EvidenceBatch, question_BE: Tensor) -> Tensor:
        first_BP, last_BP = evidence.relations_BP2.unbind(-1)
        context_BPD = self.context(question_BE)[:, None] + self.first(first_BP) + self.last(last_BP)
        implied_BP = self.implied(question_BE).gather(1, last_BP)
        votes_BP2 = self.voter(evidence.path_features_BPY, context_BPD) + implied_BP[..., None]
        support_BP2: Tensor = (votes_BP2.float() - 1).clamp(max=30).exp()
        return support_BP2 * (last_BP > 0)[..., None]
