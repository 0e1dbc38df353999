"""How near concepts and relations are to a question.

A label such as "person" has thousands of neighbours, too many to run the text model on. So a
concept's vector is composed from a table of word-piece vectors, and a question is compared with
that table once.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import ThreadpoolController

from kg.paths import spoken
from kg.relations import RELATION_NAMES, RELATIONS
from retrieval.cache import chunks
from retrieval.encoders.text import Floats, TextEncoder
from retrieval.intent import relations_asked_for
from retrieval.weights import WEIGHTS

# Vectors are rounded to whole numbers of this length, whose products add up exactly in float32.
# A score is then the same to the last bit, whatever batch it is computed in.
_LENGTH = 2048
_QUESTIONS_PER_BLOCK, _BLOCKS_AHEAD = 256, 3
_KEYWORD_SHARE = 0.6


class Relevance(NamedTuple):
    """Cosine-like similarity to one question."""

    pieces: Floats
    relations: Floats

    def similarity(self, pieces: Sequence[int]) -> float:
        """For one concept, what its row of a composition would give."""
        total: float = sum(map(self.pieces.item, pieces))
        return total / math.sqrt(len(pieces) or 1)


def _unit(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    unit: Floats = vectors / np.maximum(lengths, 1e-6)
    return unit


def _rounded(vectors: Floats) -> Floats:
    return np.rint(_unit(vectors) * _LENGTH)


class RelevanceModel:
    def __init__(self, text: TextEncoder) -> None:
        self._text = text
        self._threads = ThreadpoolController()
        self._pieces = text.piece_vectors()
        usual = self._pieces.mean(0)
        for block in np.array_split(self._pieces, 100):  # in place, which takes a third as long
            block[:] = _rounded(block - usual)
        self._relations = _rounded(text.encode([r.wording for r in RELATIONS.values()]))

    def pieces(self, concepts: Sequence[str]) -> list[tuple[int, ...]]:
        return self._text.pieces([spoken(concept) for concept in concepts])

    def composition(self, concepts: Sequence[str]) -> csr_array:
        """A row for each concept; times `Relevance.pieces`, it gives the concept's similarity."""
        pieces = self.pieces(concepts)
        counts = np.fromiter(map(len, pieces), np.int32, len(pieces))
        shares = np.repeat(np.maximum(counts, 1).astype(np.float32) ** -0.5, counts)
        columns = np.fromiter(chain.from_iterable(pieces), np.int32, len(shares))
        starts = np.concatenate([[0], counts.cumsum()], dtype=np.int32)
        return csr_array((shares, columns, starts), shape=(len(pieces), len(self._pieces)))

    @contextmanager
    def relevance(
        self, questions: Sequence[str], keywords: Sequence[str]
    ) -> Iterator[Iterator[Relevance]]:
        """`keywords` has each question's telling words, which count for more than the rest.

        It is worked out on another thread, while the caller searches the graph and ranks paths.
        """
        pool = ThreadPoolExecutor(1)
        try:
            blocks = (chunks(each, _QUESTIONS_PER_BLOCK) for each in (questions, keywords))
            yield chain.from_iterable(pool.map(self._block, *blocks, buffersize=_BLOCKS_AHEAD))
        finally:
            pool.shutdown(cancel_futures=True)

    def _block(self, questions: Sequence[str], keywords: Sequence[str]) -> list[Relevance]:
        sentences = self._text.encode(questions)
        words = _unit(self.composition(keywords) @ self._pieces)
        topics = _rounded(sentences + _KEYWORD_SHARE * words) / _LENGTH**2
        relations = _rounded(sentences) @ self._relations.T / _LENGTH**2
        relations -= relations.mean(1, keepdims=True)
        relations = np.pad(relations, ((0, 0), (0, 1)))  # `OTHER` is scored by each edge's wording
        for row, question in zip(relations, questions, strict=True):
            for name in relations_asked_for(question):
                row[RELATION_NAMES.index(name)] += WEIGHTS.relation_asked
        return list(map(Relevance, self._product(topics), relations, strict=True))

    def _product(self, topics: Floats) -> Floats:
        # More threads would go on spinning afterwards, and stall the text model's.
        with self._threads.limit(limits=1, user_api="blas"):
            product: Floats = topics @ self._pieces.T
        return product
