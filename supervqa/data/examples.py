"""Prepared tensors: a model's inputs, and apart from them, what it should answer."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from supervqa.data.batch import Batch, EvidenceBatch
from supervqa.data.feature_store import FeatureStore
from supervqa.data.scene_graphs import SceneGraphTables
from supervqa.errors import SuperVqaError

_OF_GRAPHS = "graphs."
_ROWS_PER_COPY = 2**14
_Trim = Callable[[Tensor], Tensor]
_COLUMNS = {
    "candidate": "candidate_features_QCX",
    "path": "path_features_QPY",
    "region": "descriptors_RNG",
}
PER_QUESTION = """picture_Q question_Q words_QL paths_QK choices_QH choice_similarity_QH topic_Q
    candidates_QC candidate_features_QCX ends_QP2 relations_QP2 path_features_QPY slots_QC
    candidate_similarity_QC""".split()

FeatureNames = Mapping[str, Sequence[str]]
"""The names of the columns of the "candidate", "path" and "region" features, and of the numbers
that stand for a kind of "hop" and for a scene graph's "property"."""


@dataclass(frozen=True, kw_only=True)
class Examples:
    """Q questions about R pictures. Each text is a row number in `vectors_TE`; 0 is padding.

    The tensors from `topic_Q` on are as in `EvidenceBatch`, and only a head that reads it has them.
    """

    texts: Sequence[str]
    feature_names: FeatureNames = field(default_factory=dict)
    vectors_TE: Tensor
    path_vectors_VW: Tensor
    labels_RN: Tensor | None = None
    descriptors_RNG: Tensor | None = None
    """What is known of each labelled region besides its label."""
    feature_rows_RN: Tensor | None = None
    features: FeatureStore | Tensor | None = None
    graphs: SceneGraphTables | None = None
    picture_Q: Tensor
    question_Q: Tensor
    words_QL: Tensor
    paths_QK: Tensor
    """Rows of `path_vectors_VW`."""
    choices_QH: Tensor | None = None
    choice_similarity_QH: Tensor | None = None
    topic_Q: Tensor | None = None
    candidates_QC: Tensor | None = None
    candidate_features_QCX: Tensor | None = None
    ends_QP2: Tensor | None = None
    relations_QP2: Tensor | None = None
    path_features_QPY: Tensor | None = None
    slots_QC: Tensor | None = None
    """Set by `Vocabulary.placed`, since it depends on the training answers."""
    picture_vectors_RV: Tensor | None = None
    """The features of each whole picture, where they come from pixels."""
    answer_vectors_AV: Tensor | None = None
    candidate_similarity_QC: Tensor | None = None

    def tensors(self) -> dict[str, Tensor]:
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        values |= {_OF_GRAPHS + n: t for n, t in vars(self.graphs).items()} if self.graphs else {}
        return {name: value for name, value in values.items() if isinstance(value, Tensor)}

    def save(self, folder: Path) -> None:
        (folder / "texts.json").write_text(json.dumps([self.texts, self.feature_names]))
        (folder / "examples.safetensors").write_bytes(save(self.tensors()))

    @classmethod
    def load(cls, folder: Path, features: FeatureStore | None) -> Self:
        texts, names = json.loads((folder / "texts.json").read_bytes())
        tensors = load_file(folder / "examples.safetensors")
        return cls.of(texts, {**tensors, "feature_names": names}, features)

    @classmethod
    def of(
        cls, texts: Sequence[str], tensors: dict[str, Any], features: FeatureStore | None = None
    ) -> Self:
        """From what `tensors` gives, and any other fields."""
        own = {name: each for name, each in tensors.items() if not name.startswith(_OF_GRAPHS)}
        others = {name.removeprefix(_OF_GRAPHS): tensors[name] for name in tensors.keys() - own}
        graphs = SceneGraphTables(**others) if others else None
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
    def regions_Q(self) -> Tensor:
        """How many each question's picture has."""
        rows_RN = self.labels_RN if self.feature_rows_RN is None else self.feature_rows_RN
        if rows_RN is None:
            return torch.zeros_like(self.picture_Q)
        return rows_RN.count_nonzero(1)[self.picture_Q]

    @property
    def confidence_QC(self) -> Tensor:
        """How surely each candidate is seen, or 0."""
        assert self.candidate_features_QCX is not None
        return self.candidate_features_QCX[..., self.feature_names["candidate"].index("confidence")]

    @property
    def nbytes(self) -> int:
        stored = self.features.nbytes if isinstance(self.features, FeatureStore) else 0
        return stored + sum(each.nbytes for each in self.tensors().values())

    def select(self, rows: Sequence[int]) -> Self:
        rows_Q = torch.tensor(rows, dtype=torch.long)
        chosen = {name: x[rows_Q] for name, x in self.tensors().items() if name in PER_QUESTION}
        return replace(self, **chosen)  # type: ignore[arg-type]

    def aligned(self, wanted: FeatureNames) -> Self:
        """With the features that a run was trained on, in that run's order."""
        changes: dict[str, Any] = {}
        names = {kind: wanted.get(kind, own) for kind, own in self.feature_names.items()}
        for kind, own in self.feature_names.items():
            if list(own) == list(theirs := names[kind]):
                continue
            # A run can do without new columns, but has no weights for a new number.
            if odd := set(theirs) - set(own) if kind in _COLUMNS else set(theirs) ^ set(own):
                raise SuperVqaError(
                    f"The run and this kgvqa differ in the {kind} feature {min(odd)!r}. "
                    "Use the kgvqa that trained the run, or train a new one."
                )
            order = torch.tensor([own.index(name) for name in theirs])
            if kind in _COLUMNS and (table := getattr(self, _COLUMNS[kind])) is not None:
                changes[_COLUMNS[kind]] = table[..., order]
            elif kind == "hop" and self.relations_QP2 is not None:
                changes["relations_QP2"] = order.argsort().short()[self.relations_QP2.long()]
            elif kind == "property" and self.graphs:
                changes["graphs"] = replace(
                    self.graphs,
                    property_texts_Y=self.graphs.property_texts_Y[order],
                    term_properties_M=order.argsort()[self.graphs.term_properties_M],
                )
        return replace(self, feature_names=names, **changes)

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
        choices_QH, similarity_QH, graphs = self.choices_QH, self.choice_similarity_QH, self.graphs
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
            choice_similarity_BH=None if similarity_QH is None else similarity_QH[rows_B].float(),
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

    def _evidence(self, rows_B: Tensor, trim: _Trim) -> EvidenceBatch:
        tensors = self.tensors()
        candidates_BC = trim(tensors["candidates_QC"][rows_B])
        C, P = candidates_BC.shape[1], trim(tensors["relations_QP2"][rows_B, :, 1]).shape[1]
        similarity_BL = None
        if self.answer_vectors_AV is not None:
            answers_BA = (
                tensors["picture_vectors_RV"][self.picture_Q[rows_B]].float()
                @ self.answer_vectors_AV.T
            )
            similarity_BL = torch.cat(
                [answers_BA, tensors["candidate_similarity_QC"][rows_B, :C]], 1
            )
        return EvidenceBatch(
            picture_B=self.picture_Q[rows_B],
            topic_BE=self._vectors(tensors["topic_Q"][rows_B]),
            candidates_BCE=self._vectors(candidates_BC),
            real_candidates_BC=candidates_BC > 0,
            candidate_features_BCX=tensors["candidate_features_QCX"][rows_B, :C].float(),
            confidence_BC=self.confidence_QC[rows_B, :C].float(),
            slots_BC=tensors["slots_QC"][rows_B, :C].long(),
            ends_BP2=tensors["ends_QP2"][rows_B, :P].long(),
            relations_BP2=tensors["relations_QP2"][rows_B, :P].long(),
            path_features_BPY=tensors["path_features_QPY"][rows_B, :P].float(),
            similarity_BL=None if similarity_BL is None else similarity_BL.float(),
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
