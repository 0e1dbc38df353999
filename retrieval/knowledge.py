"""Ranked paths as tensors. Q questions, K paths, E the text model's width."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save

from retrieval.encoders.text import Floats
from retrieval.retriever import Retrieved


class Knowledge(NamedTuple):
    """For one question, or with a leading axis Q, for a batch. Rows without a path are zero."""

    vectors: Floats
    """[K, E]: a unit vector for each path."""
    mask: NDArray[np.bool_]
    """[K]: true where there is a path."""
    scores: Floats
    """[K]"""
    texts: list[Any]
    """The sentence that each vector encodes."""

    @classmethod
    def of(
        cls, found: Sequence[Retrieved], count: int, encode: Callable[[list[str]], Floats]
    ) -> Self:
        texts = [[path.text for path in each.paths] for each in found]
        mask_QK = np.arange(count) < np.array([len(each) for each in texts])[:, None]
        rows = {"": 0}
        rows_QK = np.zeros(mask_QK.shape, np.intp)
        rows_QK[mask_QK] = [rows.setdefault(t, len(rows)) for each in texts for t in each]
        vectors_TE = encode(list(rows))
        vectors_TE[0] = 0
        scores_QK = np.zeros(mask_QK.shape, np.float32)
        scores_QK[mask_QK] = [path.score for each in found for path in each.paths]
        return cls(vectors_TE[rows_QK], mask_QK, scores_QK, texts)

    def only(self) -> Knowledge:
        """A batch of one, without its leading axis."""
        return Knowledge(self.vectors[0], self.mask[0], self.scores[0], self.texts[0])

    def to_safetensors(self) -> bytes:
        tensors = {"vectors": self.vectors, "mask": self.mask, "scores": self.scores}
        return save(tensors, metadata={"texts": json.dumps(self.texts)})
