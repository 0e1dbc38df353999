"""Prepared tensors: a model's inputs, and apart from them, what it should answer."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from supervqa.batch import Batch, Evidence


@dataclass(frozen=True, kw_only=True)
class Examples:
    """Q questions about R pictures. Each text is a row number in `vectors_TE`; 0 is padding.

    The tensors from `topic_Q` on are as in `Evidence`, and are there only for a head that reads it.
    """

    texts: Sequence[str]
    vectors_TE: Tensor
    path_vectors_VW: Tensor
    labels_RN: Tensor
    descriptors_RNG: Tensor
    """What is known of each region besides its label."""
    picture_Q: Tensor
    question_Q: Tensor
    words_QL: Tensor
    paths_QK: Tensor
    """Rows of `path_vectors_VW`."""
    topic_Q: Tensor | None = None
    candidates_QC: Tensor | None = None
    candidate_clues_QCX: Tensor | None = None
    ends_QP2: Tensor | None = None
    relations_QP2: Tensor | None = None
    path_clues_QPY: Tensor | None = None
    slots_QC: Tensor | None = None
    """Set by `Vocabulary.placed`, since it depends on the training answers."""
    looks_RV: Tensor | None = None
    """The features of each whole picture, where they come from pixels."""
    answer_likeness_RA: Tensor | None = None
    candidate_likeness_QC: Tensor | None = None

    def _tensors(self) -> dict[str, Tensor]:
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, Tensor)}

    def save(self, folder: Path) -> None:
        (folder / "texts.json").write_text(json.dumps(self.texts))
        (folder / "examples.safetensors").write_bytes(save(self._tensors()))

    @classmethod
    def load(cls, folder: Path) -> Self:
        texts = json.loads((folder / "texts.json").read_bytes())
        return cls(texts=texts, **load_file(folder / "examples.safetensors"))

    def __len__(self) -> int:
        return len(self.question_Q)

    def select(self, rows: Sequence[int]) -> Self:
        chosen = {n: t[list(rows)] for n, t in self._tensors().items() if "_Q" in n}
        return replace(self, **chosen)  # type: ignore[arg-type]

    def batch(self, rows_B: Tensor) -> Batch:
        """Gather some questions, with no more padding than the longest of them needs."""
        pictures_B = self.picture_Q[rows_B]
        labels_BN, words_BL = _trimmed(self.labels_RN[pictures_B]), _trimmed(self.words_QL[rows_B])
        descriptors_BNG = self.descriptors_RNG[:, : labels_BN.shape[1]].index_select(0, pictures_B)
        paths_BK = self.paths_QK[rows_B]
        return Batch(
            regions_BNF=torch.cat([self._vectors(labels_BN), descriptors_BNG.float()], -1),
            real_regions_BN=labels_BN > 0,
            words_BLE=self._vectors(words_BL),
            real_words_BL=words_BL > 0,
            question_BE=self._vectors(self.question_Q[rows_B]),
            paths_BKE=torch.embedding(self.path_vectors_VW, paths_BK).float(),
            real_paths_BK=paths_BK > 0,
            evidence=None if self.candidates_QC is None else self._evidence(rows_B),
        )

    def _vectors(self, texts: Tensor) -> Tensor:
        return torch.embedding(self.vectors_TE, texts).float()

    def _evidence(self, rows_B: Tensor) -> Evidence:
        tensors = self._tensors()
        candidates_BC = _trimmed(tensors["candidates_QC"][rows_B])
        C, P = candidates_BC.shape[1], _trimmed(tensors["relations_QP2"][rows_B, :, 1]).shape[1]
        likeness_BL = None
        if self.answer_likeness_RA is not None:
            answers_BA = self.answer_likeness_RA[self.picture_Q[rows_B]]
            likeness_BL = torch.cat([answers_BA, tensors["candidate_likeness_QC"][rows_B, :C]], 1)
        return Evidence(
            picture_B=self.picture_Q[rows_B],
            topic_BE=self._vectors(tensors["topic_Q"][rows_B]),
            candidates_BCE=self._vectors(candidates_BC),
            real_candidates_BC=candidates_BC > 0,
            candidate_clues_BCX=tensors["candidate_clues_QCX"][rows_B, :C].float(),
            slots_BC=tensors["slots_QC"][rows_B, :C].long(),
            ends_BP2=tensors["ends_QP2"][rows_B, :P].long(),
            relations_BP2=tensors["relations_QP2"][rows_B, :P].long(),
            path_clues_BPY=tensors["path_clues_QPY"][rows_B, :P].float(),
            likeness_BL=None if likeness_BL is None else likeness_BL.float(),
        )


def _trimmed(rows_BX: Tensor) -> Tensor:
    return rows_BX[:, : max(1, int(rows_BX.count_nonzero(1).max()))]


@dataclass(frozen=True, kw_only=True)
class Targets:
    """For each question, up to S places among the logits and the score that each would earn."""

    answers_AE: Tensor
    frequent_answers: int
    slot_QS: Tensor
    score_QS: Tensor
