"""Questions and pictures to the tensors that a model takes."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ingest.detections import Picture
from kg.paths import GraphPath
from kgvqa.cases import Investigator
from kgvqa.regions import DESCRIPTOR_WIDTH, regions_of
from retrieval.cache import chunks
from retrieval.evidence import Case, Evidence, weigh
from retrieval.retriever import Query
from retrieval.text import Encoder, Floats, TextEncoder
from supervqa.examples import Examples
from supervqa.settings import AnyModelSettings, ModelSettings

PathEncoder = Callable[[Sequence[GraphPath]], Floats]

VERSION = 4
"""Part of every cache key. Raise it with any change to what the tensors hold."""

_WORD = re.compile(r"\w+(?:'\w+)?")
_TEXTS_AT_ONCE = 2**15


class Asked(NamedTuple):
    question: str
    picture: Picture
    choices: Sequence[str] = ()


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


class Tables[Sizes: AnyModelSettings](ABC):
    """Takes questions part by part, and keeps only numbers. No answer comes this way.

    A picture's questions come in one part.
    """

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._texts, self._paths = Rows[str](), Rows[GraphPath]()
        self._parts: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self._pictures = 0

    def examples(self, reading: Encoder, encode_paths: PathEncoder) -> Examples:
        """`reading` encodes the questions, the labels and the candidates. It empties the tables."""
        vectors = {
            "vectors_TE": self._texts.vectors(
                lambda texts: reading.encode(texts, "Encoding words")
            ),
            "path_vectors_VW": self._paths.vectors(encode_paths),
        }
        tables = {name: joined(self._parts.pop(name)) for name in list(self._parts)}
        return Examples.of(["", *self._texts.rows], vectors | tables)

    def _keep(self, **tables: NDArray[Any]) -> None:
        for name, table in tables.items():
            self._parts[name].append(table)

    def _add(
        self,
        asked: Sequence[Asked],
        found: Sequence[Sequence[GraphPath]],
        wholes: Sequence[str] = (),
    ) -> None:
        """`wholes` are encoded in place of the questions."""
        sizes, texts = self._sizes, self._texts
        pictures = {id(each.picture): each.picture for each in asked}
        numbers = {key: number for number, key in enumerate(pictures, self._pictures)}
        self._pictures += len(pictures)
        self._add_pictures(list(pictures.values()))
        questions = [each.question for each in asked]
        count = sizes.attended_paths
        unscored = ([path._replace(score=0) for path in each[:count]] for each in found)
        self._keep(
            picture_Q=np.array([numbers[id(each.picture)] for each in asked], np.int64),
            question_Q=texts.number(([text] for text in wholes or questions), 1).flatten(),
            words_QL=texts.number(map(words_of, questions), sizes.words),
            paths_QK=self._paths.number(unscored, count),
        )
        if count := len(asked[0].choices):
            self._keep(choices_QH=texts.number((each.choices for each in asked), count))

    @abstractmethod
    def _add_pictures(self, pictures: Sequence[Picture]) -> None: ...


class RegionTables(Tables[ModelSettings]):
    """With `features`, regions point into a feature store.

    `labelled` regions are a picture's detections, and others are the store's rows themselves.
    """

    def __init__(self, sizes: ModelSettings, features: bool, labelled: bool = True) -> None:
        super().__init__(sizes)
        self._features, self._labelled = features, labelled

    def investigate(
        self, asked: Sequence[Asked], investigator: Investigator, text: TextEncoder
    ) -> None:
        if self._sizes.answer_head == "evidence" and not asked[0].choices:
            found = investigator.cases([(each.question, each.picture.detections) for each in asked])
            cases = [case.with_first_paths(self._sizes.paths) for case, _ in found]
            self.add_cases(asked, cases, weigh(cases, text))
        elif count := self._sizes.attended_paths:
            queries = [Query(q, p.detections.confident_labels(), count) for q, p, _ in asked]
            self._add(asked, [each.paths for each in investigator.retrieve(queries)])
        else:
            self._add(asked, [()] * len(asked))

    def add_cases(
        self, asked: Sequence[Asked], cases: Sequence[Case], evidence: Sequence[Evidence]
    ) -> None:
        if self._sizes.answer_head == "evidence":
            candidates, clues, ends, relations, path_clues, _ = zip(*evidence, strict=True)
            self._keep(
                topic_Q=self._texts.number(([case.topic] for case in cases), 1).flatten(),
                candidates_QC=self._texts.number(candidates, max(1, *map(len, candidates))),
                candidate_clues_QCX=_stacked(clues, np.float16),
                ends_QP2=_stacked(ends, np.int16),
                relations_QP2=_stacked(relations, np.int16),
                path_clues_QPY=_stacked(path_clues, np.float16),
            )
        self._add(asked, [case.paths for case in cases])

    def _add_pictures(self, pictures: Sequence[Picture]) -> None:
        limit = self._sizes.regions
        rows: list[Sequence[int]] = [range(each.stored_rows[1]) for each in pictures]
        if self._labelled:
            regions = [regions_of(each.detections, limit) for each in pictures]
            rows = [each.feature_rows for each in regions]
            descriptors_RNG = np.zeros((len(pictures), limit, DESCRIPTOR_WIDTH), np.float16)
            for padded_NG, each in zip(descriptors_RNG, regions, strict=True):
                padded_NG[: len(each.labels)] = each.descriptors_NG
            labels_RN = self._texts.number((each.labels for each in regions), limit)
            self._keep(labels_RN=labels_RN, descriptors_RNG=descriptors_RNG)
        if self._features:
            rows_RN = np.zeros((len(pictures), limit), np.int32)
            for padded_N, own, picture in zip(rows_RN, rows, pictures, strict=True):
                padded_N[: len(own)] = picture.stored_rows[0] + np.array(own[:limit], np.int32)
            self._keep(feature_rows_RN=rows_RN)
        if any(picture.features for picture in pictures):
            # A picture that was given as labels looks like nothing.
            self._keep(looks_RV=_stacked([each.feature_rows[0] for each in pictures], np.float16))


def sentence_encoder(text: TextEncoder) -> PathEncoder:
    return lambda paths: text.encode(["", *(path.text for path in paths)], "Encoding paths")[1:]


def _stacked(tables: Sequence[NDArray[Any]], dtype: type[np.generic]) -> NDArray[Any]:
    stacked = np.zeros((len(tables), max(1, *map(len, tables)), *tables[0].shape[1:]), dtype)
    for padded, table in zip(stacked, tables, strict=True):
        padded[: len(table)] = table
    return stacked


def joined(parts: list[NDArray[Any]]) -> Tensor:
    """End to end, each padded to the widest."""
    widest = np.max([part.shape[1:] for part in parts], 0).astype(int).tolist()
    joined, end = np.zeros((sum(map(len, parts)), *widest), parts[0].dtype), 0
    for part in parts:
        joined[end : (end := end + len(part)), *map(slice, part.shape[1:])] = part
    return torch.from_numpy(joined)
