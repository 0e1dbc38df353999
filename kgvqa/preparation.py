"""Questions and pictures to the tensors that a model takes."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ingest.detections import Picture
from kg.paths import GraphPath
from kgvqa.cases import Investigator
from kgvqa.console import progress
from kgvqa.regions import regions_of
from retrieval.cache import chunks
from retrieval.evidence import Case, Evidence, weigh
from retrieval.retriever import QUERIES_PER_SEARCH, Query
from retrieval.text import Floats, TextEncoder
from supervqa.examples import Examples
from supervqa.settings import ModelSettings

T = TypeVar("T", bound=Hashable)
Asked = Sequence[tuple[str, Picture]]
PathEncoder = Callable[[Sequence[GraphPath]], Floats]

VERSION = 3
"""Part of every cache key. Raise it with any change to what the tensors hold."""

_WORD = re.compile(r"\w+(?:'\w+)?")


class _Rows(Generic[T]):
    """Numbers each distinct item from 1, so that it is encoded and stored once."""

    def __init__(self) -> None:
        self.rows: dict[T, int] = {}

    def number(self, lists: Iterable[Sequence[T]], width: int) -> Tensor:
        rows = self.rows
        numbered = [[rows.setdefault(x, len(rows) + 1) for x in items[:width]] for items in lists]
        return torch.tensor([row + [0] * (width - len(row)) for row in numbered], dtype=torch.int32)

    def vectors(self, encode: Callable[[list[T]], Floats]) -> Tensor:
        vectors_TE = encode(list(self.rows)).astype(np.float16)
        return torch.from_numpy(np.pad(vectors_TE, ((1, 0), (0, 0))))


class Preparer:
    """No answer comes this way.

    `text` is retrieval's model, and serves the clues and the paths. `reading` encodes the question,
    the labels and the candidates. With `features`, regions have those of their pictures.
    """

    def __init__(
        self,
        text: TextEncoder,
        reading: TextEncoder,
        sizes: ModelSettings,
        features: bool,
        path_encoder: PathEncoder | None = None,
    ) -> None:
        self._text = text
        self._reading = reading
        self._sizes = sizes
        self._features = features
        self._path_encoder = path_encoder or self._sentence_vectors

    def investigated(self, asked: Asked, investigator: Investigator) -> Examples:
        if self._sizes.answer_head == "evidence":
            return self.examples(asked, self._findings(asked, investigator))
        queries = [Query(q, p.detections.confident_labels(), self._sizes.paths) for q, p in asked]
        return self._examples(
            asked, [each.paths for each in investigator.retrieve(queries)], _Rows()
        )

    def examples(self, asked: Asked, findings: Iterable[tuple[Case, Evidence]]) -> Examples:
        paths, topics, evidence = zip(
            *((c.paths[: self._sizes.paths], [c.topic], e) for c, e in findings), strict=True
        )
        texts = _Rows[str]()
        if self._sizes.answer_head != "evidence":
            return self._examples(asked, paths, texts)
        candidates, clues, ends, relations, path_clues, _ = zip(*evidence, strict=True)
        return self._examples(
            asked,
            paths,
            texts,
            topic_Q=texts.number(topics, 1).flatten(),
            candidates_QC=texts.number(candidates, max(1, *map(len, candidates))),
            candidate_clues_QCX=_stacked(clues, np.float16),
            ends_QP2=_stacked(ends, np.int16),
            relations_QP2=_stacked(relations, np.int16),
            path_clues_QPY=_stacked(path_clues, np.float16),
        )

    def _findings(
        self, asked: Asked, investigator: Investigator
    ) -> Iterator[tuple[Case, Evidence]]:
        with progress("Gathering evidence", len(asked)) as advance:
            for part in chunks(asked, QUERIES_PER_SEARCH):
                cases = [
                    case for case, _ in investigator.cases([(q, p.detections) for q, p in part])
                ]
                yield from zip(cases, weigh(cases, self._text), strict=True)
                advance(len(part))

    def _examples(
        self,
        asked: Asked,
        found: Sequence[Sequence[GraphPath]],
        texts: _Rows[str],
        **evidence: Tensor,
    ) -> Examples:
        sizes = self._sizes
        pictures = {id(picture): picture for _, picture in asked}
        numbers = {key: number for number, key in enumerate(pictures)}
        regions = [regions_of(each, sizes.regions, self._features) for each in pictures.values()]
        shape = len(pictures), sizes.regions, regions[0].descriptors_NG.shape[1]
        descriptors_RNG = np.zeros(shape, np.float16)
        for padded_NG, each in zip(descriptors_RNG, regions, strict=True):
            padded_NG[: len(each.labels)] = each.descriptors_NG
        paths = _Rows[GraphPath]()
        unscored = ([path._replace(score=0) for path in each] for each in found)
        return Examples(
            labels_RN=texts.number((each.labels for each in regions), sizes.regions),
            descriptors_RNG=torch.from_numpy(descriptors_RNG),
            looks_RV=_looks(list(pictures.values())),
            picture_Q=torch.tensor([numbers[id(picture)] for _, picture in asked]),
            question_Q=texts.number(([text] for text, _ in asked), 1).flatten(),
            words_QL=texts.number((_WORD.findall(text.lower()) for text, _ in asked), sizes.words),
            paths_QK=paths.number(unscored, sizes.paths),
            path_vectors_VW=paths.vectors(self._path_encoder),
            texts=["", *texts.rows],
            vectors_TE=texts.vectors(lambda all_: self._reading.encode(all_, "Encoding words")),
            **evidence,
        )

    def _sentence_vectors(self, paths: Sequence[GraphPath]) -> Floats:
        return self._text.encode(["", *(path.text for path in paths)], "Encoding paths")[1:]


def _looks(pictures: Sequence[Picture]) -> Tensor | None:
    """A picture that was given as labels looks like nothing."""
    if not any(picture.features for picture in pictures):
        return None
    rows = [torch.tensor(picture.feature_rows[0]) for picture in pictures]
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)


def _stacked(tables: Sequence[NDArray[Any]], dtype: type[np.generic]) -> Tensor:
    stacked = np.zeros((len(tables), max(1, *map(len, tables)), tables[0].shape[1]), dtype)
    for padded, table in zip(stacked, tables, strict=True):
        padded[: len(table)] = table
    return torch.from_numpy(stacked)
