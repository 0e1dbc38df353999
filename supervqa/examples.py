"""Prepared tensors: a model's inputs, and apart from them, what it should answer."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from supervqa.batch import Batch, Evidence
from supervqa.features import FeatureStore
from supervqa.graphs import Graphs

_OF_GRAPHS = "graphs."
_ROWS_PER_COPY = 2**14
_Trim = Callable[[Tensor], Tensor]


@dataclass(frozen=True, kw_only=True)
class Examples:
    """Q questions about R pictures. Each text is a row number in `vectors_TE`; 0 is padding.

    The tensors from `topic_Q` on are as in `Evidence`, and are there only for a head that reads it.
    """

    texts: Sequence[str]
    vectors_TE: Tensor
    path_vectors_VW: Tensor
    labels_RN: Tensor | None = None
    descriptors_RNG: Tensor | None = None
    """What is known of each labelled region besides its label."""
    feature_rows_RN: Tensor | None = None
    features: FeatureStore | Tensor | None = None
    graphs: Graphs | None = None
    picture_Q: Tensor
    question_Q: Tensor
    words_QL: Tensor
    paths_QK: Tensor
    """Rows of `path_vectors_VW`."""
    choices_QH: Tensor | None = None
    choice_likeness_QH: Tensor | None = None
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
    answer_looks_AV: Tensor | None = None
    candidate_likeness_QC: Tensor | None = None

    def tensors(self) -> dict[str, Tensor]:
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        values |= {_OF_GRAPHS + n: t for n, t in vars(self.graphs).items()} if self.graphs else {}
        return {name: value for name, value in values.items() if isinstance(value, Tensor)}

    def save(self, folder: Path) -> None:
        (folder / "texts.json").write_text(json.dumps(self.texts))
        (folder / "examples.safetensors").write_bytes(save(self.tensors()))

    @classmethod
    def load(cls, folder: Path, features: FeatureStore | None) -> Self:
        texts = json.loads((folder / "texts.json").read_bytes())
        return cls.of(texts, load_file(folder / "examples.safetensors"), features)

    @classmethod
    def of(
        cls, texts: Sequence[str], tensors: dict[str, Any], features: FeatureStore | None = None
    ) -> Self:
        """From what `tensors` gives."""
        own = {name: each for name, each in tensors.items() if not name.startswith(_OF_GRAPHS)}
        others = {name.removeprefix(_OF_GRAPHS): tensors[name] for name in tensors.keys() - own}
        graphs = Graphs(**others) if others else None
        return cls(texts=texts, features=features, graphs=graphs, **own)

    def __len__(self) -> int:
        return len(self.question_Q)

    @property
    def text_width(self) -> int:
        return self.vectors_TE.shape[1]

    @property
    def offered_QC(self) -> Tensor | None:
        """The texts that each question adds to the training answers."""
        return self.candidates_QC if self.choices_QH is None else self.choices_QH

    @property
    def nbytes(self) -> int:
        stored = self.features.nbytes if isinstance(self.features, FeatureStore) else 0
        return stored + sum(each.nbytes for each in self.tensors().values())

    def select(self, rows: Sequence[int]) -> Self:
        rows_Q = torch.tensor(rows, dtype=torch.long)
        chosen = {name: each[rows_Q] for name, each in self.tensors().items() if "_Q" in name}
        return replace(self, **chosen)  # type: ignore[arg-type]

    def to(self, device: torch.device) -> Self:
        """With everything on the device, the feature store included."""
        tensors = {name: each.to(device) for name, each in self.tensors().items()}
        if isinstance(store := self.features, FeatureStore):
            table_XF = torch.empty(store.rows, store.width, dtype=torch.half, device=device)
            parts = torch.arange(store.rows).split(_ROWS_PER_COPY), table_XF.split(_ROWS_PER_COPY)
            for rows, part_XF in zip(*parts, strict=True):
                part_XF.copy_(self._features(rows))
            tensors["features"] = table_XF
        return replace(self, **tensors)  # type: ignore[arg-type]

    def batch(self, rows_B: Tensor, trimmed: bool = True) -> Batch:
        """Gather some questions. Trimming needless padding saves a CPU work, and stalls a GPU."""
        trim = _trimmed if trimmed else lambda rows_BX: rows_BX
        pictures_B = self.picture_Q[rows_B]
        regions_BNF, real_BN = self._regions(pictures_B, trim)
        words_BL, paths_BK = trim(self.words_QL[rows_B]), self.paths_QK[rows_B]
        choices_QH, likeness_QH, graphs = self.choices_QH, self.choice_likeness_QH, self.graphs
        return Batch(
            regions_BNF=regions_BNF,
            real_regions_BN=real_BN,
            words_BLE=self._vectors(words_BL),
            real_words_BL=words_BL > 0,
            question_BE=self._vectors(self.question_Q[rows_B]),
            paths_BKE=torch.embedding(self.path_vectors_VW, paths_BK).float(),
            real_paths_BK=paths_BK > 0,
            evidence=None if self.candidates_QC is None else self._evidence(rows_B, trim),
            choices_BHE=None if choices_QH is None else self._vectors(choices_QH[rows_B]),
            choice_likeness_BH=None if likeness_QH is None else likeness_QH[rows_B].float(),
            scenes=graphs.scenes(pictures_B, words_BL, self.vectors_TE) if graphs else None,
        )

    def _vectors(self, texts: Tensor) -> Tensor:
        return torch.embedding(self.vectors_TE, texts).float()

    def _features(self, rows: Tensor) -> Tensor:
        assert self.features is not None
        if isinstance(self.features, Tensor):
            return torch.embedding(self.features, rows)
        return torch.from_numpy(self.features.gather(rows.numpy()))

    def _regions(self, pictures_B: Tensor, trim: _Trim) -> tuple[Tensor, Tensor]:
        if self.graphs:
            return torch.zeros(len(pictures_B), 0, 0), torch.zeros(len(pictures_B), 0).bool()
        parts = []
        if self.labels_RN is not None and self.descriptors_RNG is not None:
            rows_BN = trim(self.labels_RN[pictures_B])
            descriptors_BNG = self.descriptors_RNG[pictures_B, : rows_BN.shape[1]]
            parts += [torch.embedding(self.vectors_TE, rows_BN), descriptors_BNG]
        if self.feature_rows_RN is not None:
            rows_BN = trim(self.feature_rows_RN[pictures_B])
            parts.append(self._features(rows_BN))
        return (torch.cat(parts, -1) if len(parts) > 1 else parts[0]).float(), rows_BN > 0

    def _evidence(self, rows_B: Tensor, trim: _Trim) -> Evidence:
        tensors = self.tensors()
        candidates_BC = trim(tensors["candidates_QC"][rows_B])
        C, P = candidates_BC.shape[1], trim(tensors["relations_QP2"][rows_B, :, 1]).shape[1]
        likeness_BL = None
        if self.answer_looks_AV is not None:
            answers_BA = (
                tensors["looks_RV"][self.picture_Q[rows_B]].float() @ self.answer_looks_AV.T
            )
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
    concepts: int = 0

    def select(self, rows: range) -> Self:
        chosen_Q = torch.tensor(rows)
        return replace(self, slot_QS=self.slot_QS[chosen_Q], score_QS=self.score_QS[chosen_Q])
