"""Heads for questions that offer H choices. Each is scored by its text, so order means nothing."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from supervqa.config import Shapes, SuperConfig
from supervqa.data.batch import Batch
from supervqa.models.base import Scores
from supervqa.models.masking import zero_padding
from supervqa.models.super.evidence import Voter
from supervqa.models.super.heads import STATE_WIDTH, reading_layer, summary

_SIMILARITY_SCALE, _QUESTION_GAIN = 0.1, 5


def _fits(choices_BHE: Tensor, probe_BE: Tensor) -> Tensor:
    return (choices_BHE @ probe_BE[..., None])[..., 0]


class ChoiceHead(nn.Module):
    """The paper's classifier [16], with each choice's row made from its text vector."""

    def __init__(self, config: SuperConfig, shapes: Shapes) -> None:
        super().__init__()
        self.describe = nn.Linear(config.width, shapes.text_width, bias=False)

    def forward(self, fused_BD: Tensor, memory_BND: Tensor, batch: Batch) -> Scores:
        assert batch.choices_BHE is not None
        logits_BH = _fits(batch.choices_BHE, self.describe(fused_BD))
        return Scores(logits_BH, (logits_BH,))


class EvidenceChoiceHead(nn.Module):
    """A reader and a scorer, as in the evidence head."""

    def __init__(self, config: SuperConfig, shapes: Shapes) -> None:
        super().__init__()
        self.reader_share = config.reader_share
        self.label_width = shapes.text_width * shapes.labelled_regions
        self.state = reading_layer(config, shapes.text_width, texts=2)
        self.describe = nn.Linear(STATE_WIDTH, shapes.text_width)
        self.scorer = _ChoiceScorer(config, shapes)

    def forward(self, fused_BD: Tensor, memory_BND: Tensor, batch: Batch) -> Scores:
        assert batch.choices_BHE is not None
        labels_BNE = zero_padding(batch.regions_BNF[..., : self.label_width], batch.real_regions_BN)
        labels_BNE = F.pad(labels_BNE, (0, batch.question_BE.shape[1] - self.label_width))
        gist_BE = F.normalize(labels_BNE.sum(1), dim=-1)
        expected_BE = self.describe(self.state(summary(fused_BD, batch.question_BE, gist_BE)))
        read_BH = _fits(batch.choices_BHE, expected_BE).float()
        scored_BH = self.scorer(batch, labels_BNE, gist_BE).float()
        return Scores(scored_BH + self.reader_share * read_BH, (scored_BH, read_BH))


class _ChoiceScorer(nn.Module):
    def __init__(self, config: SuperConfig, shapes: Shapes) -> None:
        super().__init__()
        self.dropout = nn.Dropout(config.dropout)
        self.context = nn.Linear(shapes.text_width, Voter.WIDTH, bias=False)
        self.voter = Voter(5)

    def forward(self, batch: Batch, labels_BNE: Tensor, gist_BE: Tensor) -> Tensor:
        assert batch.choices_BHE is not None
        choices_BHE, similarity_BH = batch.choices_BHE, batch.choice_similarity_BH
        asked_BH = _fits(choices_BHE, batch.question_BE)
        features = [
            asked_BH,
            _fits(choices_BHE, gist_BE),
            (choices_BHE @ labels_BNE.mT).amax(-1),
            _fits(choices_BHE, choices_BHE.mean(1)),
            torch.zeros_like(asked_BH)
            if similarity_BH is None
            else _SIMILARITY_SCALE * similarity_BH,
        ]
        features_BHX = torch.stack([each.to(choices_BHE.dtype) for each in features], -1)
        context_B1D = self.context(self.dropout(_QUESTION_GAIN * batch.question_BE))[:, None]
        votes_BH2: Tensor = self.voter(
            features_BHX - features_BHX.mean(1, keepdim=True), context_B1D
        )
        return votes_BH2.mean(-1)
