"""How near concepts and relations are to a question.

A label such as "person" has thousands of neighbours, too many to run the text model on. So a
concept's vector is composed from a table of word-piece vectors, and a question is compared with
that table once.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kg.paths import spoken
from kg.relations import RELATIONS
from retrieval.text import Floats, TextEncoder

# Vectors are rounded to whole numbers of this length, whose products add up exactly in float32.
# A score is then the same to the last bit, whatever batch it is computed in.
_LENGTH = 2048
_QUESTIONS_PER_PRODUCT = 128
_KEYWORD_SHARE = 0.6


class Relevance(NamedTuple):
    """Cosine-like likeness to one question."""

    pieces: Floats
    relations: Floats


def _unit(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    unit: Floats = vectors / np.maximum(lengths, 1e-6)
    return unit


def _rounded(vectors: Floats) -> Floats:
    return np.rint(_unit(vectors) * _LENGTH)


class RelevanceModel:
    def __init__(self, text: TextEncoder) -> None:
        self._text = text
        pieces = text.piece_vectors()
        self._pieces = _rounded(pieces - pieces.mean(0))
        self._relations = _rounded(text.encode([r.wording for r in RELATIONS.values()]))

    def composition(self, concepts: Sequence[str]) -> csr_array:
        """A row for each concept; times `Relevance.pieces`, it gives the concept's likeness."""
        pieces = self._text.pieces([spoken(concept) for concept in concepts])
        counts = np.fromiter(map(len, pieces), np.int32, len(pieces))
        shares = np.repeat(np.maximum(counts, 1).astype(np.float32) ** -0.5, counts)
        columns = np.fromiter(chain.from_iterable(pieces), np.int32, len(shares))
        starts = np.concatenate([[0], counts.cumsum()], dtype=np.int32)
        return csr_array((shares, columns, starts), shape=(len(pieces), len(self._pieces)))

    def relevance(self, questions: Sequence[str], keywords: Sequence[str]) -> Iterator[Relevance]:
        """`keywords` has each question's telling words, which count for more than the rest."""
        sentences = self._text.encode(questions)
        words = _unit(self.composition(keywords) @ self._pieces)
        topics = _rounded(sentences + _KEYWORD_SHARE * words)
        relations = _rounded(sentences) @ self._relations.T / _LENGTH**2
        relations -= relations.mean(1, keepdims=True)
        for start in range(0, len(questions), _QUESTIONS_PER_PRODUCT):
            part = slice(start, start + _QUESTIONS_PER_PRODUCT)
            pieces = topics[part] @ self._pieces.T
            pieces /= _LENGTH**2
            yield from map(Relevance, pieces, relations[part])
