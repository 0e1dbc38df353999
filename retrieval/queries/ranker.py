"""A small network that scores readings, and the choice of none.

A reading's score is a sum over its parts and over the question's words, so a word that it leaves
unexplained counts against it. B questions, R readings, P parts, W words, M members, F features.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from retrieval.queries.features import ReadingFeatures

_WIDTH = 48


class ReadingBatch(NamedTuple):
    """Rows of features, and the reading that each belongs to."""

    questions_BF: Tensor
    readings_RF: Tensor
    words_WF: Tensor
    parts_PF: Tensor
    word_owners_W: Tensor
    part_owners_P: Tensor
    is_real_BR: Tensor

    @classmethod
    def of(cls, questions: Sequence[ReadingFeatures]) -> Self:
        counts = [len(each.readings_RF) for each in questions]
        starts = np.cumsum([0, *counts])
        lengths = np.repeat([each.words_RWF.shape[1] for each in questions], counts)
        arrays = (
            np.stack([each.question_F for each in questions]),
            np.concatenate([each.readings_RF for each in questions]),
            np.concatenate([x.words_RWF.reshape(-1, x.words_RWF.shape[-1]) for x in questions]),
            np.concatenate([each.parts_PF for each in questions]),
            np.arange(starts[-1]).repeat(lengths),
            np.concatenate([x.owners_P + n for x, n in zip(questions, starts, strict=False)]),
            np.arange(max(counts)) < np.array(counts)[:, None],
        )
        return cls(*map(torch.from_numpy, arrays))


def _scorer(features: int) -> nn.Module:
    hidden = nn.Linear(features, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU()
    return nn.Sequential(*hidden, nn.Linear(_WIDTH, 1), nn.Flatten(0))


class ReadingRanker(nn.Module):
    def __init__(self, widths: Sequence[int]) -> None:
        """`widths` are the numbers of features of a question, a reading, a word and a part."""
        super().__init__()
        self.widths = widths
        self.none, self.reading, self.word, self.part = map(_scorer, widths)

    def forward(self, batch: ReadingBatch) -> Tensor:
        """[B, 1 + R] scores, the first being that of no reading."""
        scores_R = (
            self.reading(batch.readings_RF)
            .index_add(0, batch.word_owners_W, self.word(batch.words_WF))
            .index_add(0, batch.part_owners_P, self.part(batch.parts_PF))
        )
        scores_BR = torch.full(batch.is_real_BR.shape, -1e4).masked_scatter(
            batch.is_real_BR, scores_R
        )
        return torch.cat([self.none(batch.questions_BF)[:, None], scores_BR], 1)
