"""The tables that every model has: texts, words and paths, each distinct one stored once."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kg.paths import GraphPath
from kgvqa.context.samples import Context
from retrieval.cache import chunks
from retrieval.encoders.text import Encoder, Floats
from supervqa.config import ModelConfig
from supervqa.data.examples import Examples

VERSION = 5
"""Part of every cache key. Raise it with any change to what the tensors hold."""

_WORD = re.compile(r"\w+(?:'\w+)?")
_TEXTS_AT_ONCE = 2**15


class Rows[T: Hashable]:
    """Numbers each distinct item from 1, so that it is encoded and stored once."""

    def __init__(self) -> None:
        self.rows: dict[T, int] = {}

    def number(self, lists: Iterable[Sequence[T]], width: int) -> NDArray[np.int32]:
        rows = self.rows
        numbered = [[rows.setdefault(x, len(rows) + 1) for x in items[:width]] for items in lists]
        return np.array([row + [0] * (width - len(row)) for row in numbered], np.int32)

    def vectors(self, encode: Callable[[Sequence[T]], Floats]) -> Tensor:
        items = list(self.rows)
        first_TE = encode(items[:_TEXTS_AT_ONCE])
        vectors_TE = np.zeros((1 + len(items), first_TE.shape[1]), np.float16)
        for number, part in enumerate(chunks(items, _TEXTS_AT_ONCE)):
            vectors_TE[1 + number * _TEXTS_AT_ONCE :][: len(part)] = (
                encode(part) if number else first_TE
            )
        return torch.from_numpy(vectors_TE)


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower())


class Tables(ABC):
    """Takes questions part by part, and keeps only numbers. No answer comes this way.

    A picture's questions come in one part.
    """

    def __init__(self, config: ModelConfig) -> None:
        self._words, self._attended_paths = config.words, config.attended_paths
        self._texts, self._paths = Rows[str](), Rows[GraphPath]()
        self._parts: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self._feature_names: dict[str, Sequence[str]] = {}
        self._pictures = 0

    def add(self, contexts: Sequence[Context]) -> None:
        samples, texts, count = [c.sample for c in contexts], self._texts, self._attended_paths
        pictures = {context.sample.picture_id: context for context in contexts}
        numbers = {key: number for number, key in enumerate(pictures, self._pictures)}
        self._pictures += len(pictures)
        self._add_pictures(list(pictures.values()))
        unscored = ([x._replace(score=0) for x in c.retrieved.paths[:count]] for c in contexts)
        self._keep(
            picture_Q=np.array([numbers[each.picture_id] for each in samples], np.int64),
            question_Q=texts.number(([self._whole(x.question)] for x in samples), 1).flatten(),
            words_QL=texts.number((words_of(each.question) for each in samples), self._words),
            paths_QK=self._paths.number(unscored, count),
        )
        if count := len(samples[0].choices):
            self._keep(choices_QH=texts.number((each.choices for each in samples), count))

    def examples(
        self, reading: Encoder, encode_paths: Callable[[Sequence[GraphPath]], Floats]
    ) -> Examples:
        """`reading` encodes the questions, the labels and the candidates. It empties the tables."""
        fields = {
            "vectors_TE": self._texts.vectors(
                partial(reading.encode, description="Encoding words")
            ),
            "path_vectors_VW": self._paths.vectors(encode_paths),
            "feature_names": self._feature_names,
        }
        tables = {name: joined(self._parts.pop(name)) for name in list(self._parts)}
        return Examples.of(["", *self._texts.rows], fields | tables)

    def _keep(self, **tables: NDArray[Any]) -> None:
        for name, table in tables.items():
            self._parts[name].append(table)

    def _whole(self, question: str) -> str:
        """The text that stands for the whole question."""
        return question

    @abstractmethod
    def _add_pictures(self, contexts: Sequence[Context]) -> None:
        """There is one context for each picture."""


def joined(parts: list[NDArray[Any]]) -> Tensor:
    """End to end, each padded to the widest."""
    widest = np.max([part.shape[1:] for part in parts], 0).astype(int).tolist()
    joined, end = np.zeros((sum(map(len, parts)), *widest), parts[0].dtype), 0
    for part in parts:
        joined[end : (end := end + len(part)), *map(slice, part.shape[1:])] = part
    return torch.from_numpy(joined)
