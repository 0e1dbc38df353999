"""How well each of a question's words, and the whole of it, fits each attribute.

W words, A attributes, E the text model's width, T topics, F features.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kg.chains import Hop
from retrieval.encoders.text import Floats, TextEncoder
from retrieval.queries.grammar import Syntax
from retrieval.queries.linking import EXACT, Referent
from retrieval.queries.schema import Schema
from retrieval.queries.topics import Topics
from retrieval.queries.words import (
    AUXILIARIES,
    PREPOSITIONS,
    content_words,
    is_content,
    is_participle,
    share_a_stem,
    stem,
)

MAX_WORDS = 24

_ASKED_FOR = {"who": "a person's name", "where": "a place"}


class Similarity(NamedTuple):
    positions: list[int]
    """Of the words in the question."""
    words_WF: Floats
    pairs_WAF: Floats
    attributes_AF: Floats
    ends_A2F: Floats
    """How like what is asked for its heads are, and its tails."""
    affinity_WA: Floats
    """The pairs' features in one number, by which readings are shortlisted and aligned."""
    relevance_A: Floats
    question_E: Floats
    topics_T: Floats


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-6))


def _behind_best(values: Floats) -> Floats:
    return np.asarray(values - values.max(-1, keepdims=True))


def _stacked(*columns: object) -> Floats:
    return np.stack(np.broadcast_arrays(*columns), -1).astype(np.float32)


class AttributeVectors:
    def __init__(self, schema: Schema, text: TextEncoder, topics: Topics) -> None:
        self._text, self._topics = text, topics
        attributes = list(schema.attributes.values())
        self.numbers = {h: n for n, x in enumerate(attributes) for h in (x.hop, x.hop.inverse)}
        self.hops: list[Hop] = list(schema.attributes)
        phrases = ["kind" if x.hop.relation == "isa" else x.phrase for x in attributes]
        self.words = [content_words(phrase) or (phrase,) for phrase in phrases]
        self.phrases_AE = text.encode(phrases)
        # A title means more to a sentence model inside a question than alone.
        self.questions_AE = text.encode(list(map(_as_question, phrases)))
        self.topics_AT = (topics.of(self.phrases_AE) + topics.of(self.questions_AE)) / 2
        self._expanded_AE = _unit(self.topics_AT @ topics.centres_TE)
        self._vocabulary = [word for words in self.words for word in words]
        self._starts = np.cumsum([0, *map(len, self.words)])[:-1]
        self._vocabulary_VE = text.encode(self._vocabulary)
        examples = [texts for x in attributes for texts in (x.heads, x.tails)]
        vectors_NE = text.encode([each[:60] for texts in examples for each in texts])
        sums = np.add.reduceat(vectors_NE, np.cumsum([0, *map(len, examples)])[:-1])
        self._ends_A2E = _unit(sums).reshape(len(attributes), 2, -1)
        self._keys_AE = text.encode([x.key_column.lower() or "thing" for x in attributes])

    def compared(
        self, syntax: Syntax, mentions: Sequence[Referent], seen: Sequence[Referent]
    ) -> Similarity:
        positions = [n for n, word in enumerate(syntax.words) if is_content(word)][-MAX_WORDS:]
        words = [syntax.words[n] for n in positions]
        names = [x.text.lower() for x in seen[:8]] or ["thing"]
        asked = _ASKED_FOR.get(syntax.opening) or syntax.asked_noun
        phrases = [phrase_at(syntax, n) for n in positions]
        vectors_NE = self._text.encode(
            [_without_names(syntax, mentions), asked or "thing", *words, *phrases, *names]
        )
        (question_E, asked_E), words_WE, phrases_WE, names_NE = np.split(
            vectors_NE, [2, 2 + len(words), 2 + 2 * len(words)]
        )
        topics_T, topics_WT, phrase_topics_WT = map(
            self._topics.of, (question_E, words_WE, phrases_WE)
        )

        same_WV = np.array(
            [[share_a_stem(word, other) for other in self._vocabulary] for word in words],
            np.float32,
        ).reshape(len(words), len(self._vocabulary))
        close_WV = np.maximum(words_WE @ self._vocabulary_VE.T, same_WV)
        same_WA, close_WA = (np.maximum.reduceat(x, self._starts, 1) for x in (same_WV, close_WV))
        word_WA, phrase_WA = words_WE @ self.phrases_AE.T, phrases_WE @ self.phrases_AE.T
        topic_WA, phrase_topic_WA = (
            np.sqrt(x @ self.topics_AT.T) for x in (topics_WT, phrase_topics_WT)
        )
        expanded_WA = np.maximum(words_WE @ self._expanded_AE.T, phrases_WE @ self._expanded_AE.T)
        affinity_WA = (
            np.maximum(close_WA, phrase_WA) + np.maximum(topic_WA, phrase_topic_WA) + expanded_WA
        ) / 3 + same_WA / 4
        pairs_WAF = _stacked(
            *(same_WA, close_WA, word_WA, phrase_WA, topic_WA, phrase_topic_WA, expanded_WA),
            *(affinity_WA, _behind_best(affinity_WA)),
            _unit(topics_WT @ self._topics.values_TE) @ self._ends_A2E[:, 1].T,
            words_WE @ self._ends_A2E[:, 1].T,
        )

        sizes_A = np.diff(self._starts, append=len(self._vocabulary))
        same_V, close_V = same_WV.max(0, initial=0), close_WV.max(0, initial=0)
        whole_A, expanded_A = self.phrases_AE @ question_E, self._expanded_AE @ question_E
        asked_A = self.questions_AE @ question_E
        agreement_A = self.topics_AT @ topics_T
        topic_A = np.sqrt(agreement_A)
        relevance_A = (
            (whole_A + asked_A) / 2 + expanded_A + topic_A + 2 * affinity_WA.max(0, initial=0)
        )
        attributes_AF = _stacked(
            *(
                x
                for each in (whole_A, asked_A, expanded_A, topic_A)
                for x in (each, _behind_best(each))
            ),
            np.log(agreement_A + 1e-5) / 5,
            expanded_A - (self._topics.centres_TE @ question_E).max(),
            _behind_best(relevance_A) / 2,
            self.topics_AT.max(1),
            np.add.reduceat(same_V, self._starts) / sizes_A,
            np.minimum.reduceat(close_V, self._starts),
            sizes_A > 1,
        )
        named_A2 = np.stack([self._keys_AE @ asked_E, self.phrases_AE @ asked_E], -1)
        ends_A2F = _stacked(self._ends_A2E @ asked_E, named_A2, 1) * bool(asked)

        expected_2E = (
            np.stack([topics_T, self._topics.of(asked_E) * bool(asked)]) @ self._topics.values_TE
        )
        ends_A2F = np.concatenate([ends_A2F, self._ends_A2E @ _unit(expected_2E).T], -1)

        counts_W2 = np.array(
            [self._topics.word_counts.get(stem(x), (0, 0)) for x in words]
        ).reshape(-1, 2)
        words_WF = _stacked(
            *(np.log1p(counts_W2.T) / 3),
            topics_WT.max(1),
            (words_WE @ self._topics.centres_TE.T).max(1),
            words_WE @ question_E,
            np.sqrt(topics_WT @ topics_T),
            (words_WE @ names_NE.T).max(1),
            (words_WE @ self._keys_AE.T).max(1),
            (words_WE @ self._ends_A2E[:, 0].T).max(1),
            affinity_WA.max(1),
        )
        return Similarity(
            positions,
            words_WF,
            pairs_WAF,
            attributes_AF,
            ends_A2F,
            affinity_WA,
            relevance_A,
            question_E,
            topics_T,
        )


def _as_question(phrase: str) -> str:
    first, *_, last = [*phrase.split(), *phrase.split()] or ["", ""]
    if first in AUXILIARIES or last in PREPOSITIONS or is_participle(last):
        return f"what is this {phrase.removeprefix('is ')} ?"
    return f"what is the {phrase} of this ?"


def phrase_at(syntax: Syntax, position: int) -> str:
    """The word with those that it may form a term with: "last service", or "go off"."""
    before, word, after = (syntax.word(position + offset) for offset in (-1, 0, 1))
    if is_content(before):
        return f"{before} {word}"
    return f"{word} {after}" if is_content(after) or after in PREPOSITIONS else word


def _without_names(syntax: Syntax, mentions: Sequence[Referent]) -> str:
    """A thing's name would hide what is asked about it."""
    words = list(syntax.words)
    for each in mentions:
        if each.match == EXACT and any(node.is_thing for node in each.nodes):
            start = each.span.start - (syntax.word(each.span.start - 1) in ("the", "this", "our"))
            words[start : each.span.stop] = ["this"] + [""] * (each.span.stop - start - 1)
    return " ".join(filter(None, words))
