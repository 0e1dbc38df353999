"""Prepared tensors: a model's inputs, and apart from them, what it should answer."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from supervqa.batch import Batch


@dataclass(frozen=True, kw_only=True)
class Examples:
    """Q questions about P pictures. Each text is a row number in `vectors_TE`; 0 is padding."""

    vectors_TE: Tensor
    labels_PN: Tensor
    descriptors_PNG: Tensor
    """What is known of each region besides its label."""
    picture_Q: Tensor
    question_Q: Tensor
    words_QL: Tensor
    paths_QK: Tensor
    path_concepts_QK2: Tensor

    def save(self, path: Path) -> None:
        path.write_bytes(save({entry.name: getattr(self, entry.name) for entry in fields(self)}))

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**load_file(path))

    def __len__(self) -> int:
        return len(self.question_Q)

    def batch(self, rows_B: Tensor) -> Batch:
        """Gather some questions, with no more padding than the longest of them needs."""

        def vectors(texts: Tensor) -> Tensor:
            return torch.embedding(self.vectors_TE, texts).float()

        def trimmed(texts_BX: Tensor) -> Tensor:
            return texts_BX[:, : max(1, int(texts_BX.count_nonzero(1).max()))]

        pictures_B = self.picture_Q[rows_B]
        labels_BN, words_BL = trimmed(self.labels_PN[pictures_B]), trimmed(self.words_QL[rows_B])
        descriptors_BNG = self.descriptors_PNG[:, : labels_BN.shape[1]].index_select(0, pictures_B)
        paths_BK = self.paths_QK[rows_B]
        return Batch(
            regions_BNF=torch.cat([vectors(labels_BN), descriptors_BNG.float()], -1),
            real_regions_BN=labels_BN > 0,
            words_BLE=vectors(words_BL),
            real_words_BL=words_BL > 0,
            question_BE=vectors(self.question_Q[rows_B]),
            paths_BKE=vectors(paths_BK),
            real_paths_BK=paths_BK > 0,
            path_concepts_BK2E=vectors(self.path_concepts_QK2[rows_B]),
        )


@dataclass(frozen=True, kw_only=True)
class Targets:
    """For each question, up to S of the A answers and the score that each would earn."""

    answers_AE: Tensor
    answer_QS: Tensor
    score_QS: Tensor

    def batch(self, rows_B: Tensor) -> Tensor:
        scores_BA = torch.zeros(len(rows_B), len(self.answers_AE))
        return scores_BA.scatter_add_(1, self.answer_QS[rows_B], self.score_QS[rows_B])
