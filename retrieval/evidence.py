"""A question's candidate answers, and the features that speak for each.

C candidates, P paths. A candidate is something seen in the picture, or a concept that a path
passes on its way there. No feature depends on a data set's answers.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kg.paths import GraphPath, spoken
from kg.relations import RELATIONS
from retrieval.encoders.text import Floats, TextEncoder
from retrieval.hops import hop_kinds
from retrieval.intent import QuestionIntent


class Appearance(NamedTuple):
    """How one thing appears in a picture."""

    confidence: float = 0
    is_object: float = 0
    is_scene: float = 0
    in_caption: float = 0
    log_count: float = 0
    size: float = 0

    def joined(self, other: Appearance) -> Appearance:
        return Appearance(*map(max, self, other, strict=True))


class Findings(NamedTuple):
    """All that was found for one question."""

    question: str
    words: frozenset[str]
    """The question's words, lemmas and entities, as they are spoken."""
    topic: str
    """The words that say what it is about."""
    seen: Mapping[str, Appearance]
    captions: Mapping[str, Sequence[str]]
    """Those that mention each thing."""
    paths: Sequence[GraphPath]

    def texts(self) -> Iterable[str]:
        """What `evidence_for` needs the vectors of."""
        concepts = (spoken(concept) for path in self.paths for concept in path.concepts)
        facts = (text for path in self.paths for text in (path.edges[-1].text, path.edges[-1].verb))
        return chain(
            (self.question, self.topic), self.seen, concepts, facts, *self.captions.values()
        )


class _CandidateFeatures(NamedTuple):
    seen: float
    named: float
    question_similarity: float
    topic_similarity: float
    seen_topic_similarity: float
    seen_behind_most_similar: float
    seen_and_chooses: float
    seen_and_names_a_class: float
    seen_and_points: float
    seen_and_asks_about: float
    seen_and_names_one: float
    named_and_asks_about: float
    caption_question_similarity: float
    caption_topic_similarity: float


class _PathFeatures(NamedTuple):
    score: float
    behind_best: float
    two_hops: float
    log_weight: float
    entity_is_head: float
    vague: float
    relation_asked: float
    fact_asked: float
    asks_about: float
    middle_named: float
    entity_named: float
    entity_confidence: float
    entity_size: float
    start_topic_similarity: float
    middle_topic_similarity: float
    entity_topic_similarity: float
    relation_question_similarity: float
    fact_question_similarity: float
    fact_topic_similarity: float


# Runs know features by these names. One whose meaning changes needs a new name.
CANDIDATE_FEATURES = *Appearance._fields, *_CandidateFeatures._fields
PATH_FEATURES = _PathFeatures._fields


class Evidence(NamedTuple):
    candidates: list[str]
    """What is seen comes first."""
    candidate_features_CX: Floats
    ends_P2: NDArray[np.intp]
    """The candidates at the two ends of each path's last fact: its middle, and its entity."""
    relations_P2: NDArray[np.intp]
    """Each path's `hop_kinds`."""
    path_features_PY: Floats


class _Similarity(NamedTuple):
    """Of a text, to the question and to its topic."""

    question: float
    topic: float


_Similarities = Mapping[str, _Similarity]


def evidence_for(all_findings: Sequence[Findings], text: TextEncoder) -> list[Evidence]:
    wordings = [relation.wording for relation in RELATIONS.values()]
    texts = dict.fromkeys(chain(wordings, *(each.texts() for each in all_findings)))
    rows = {each: row for row, each in enumerate(texts)}
    vectors_TE = text.encode(list(texts), "Encoding concepts and facts")

    def similarities(findings: Findings) -> _Similarities:
        own = list(dict.fromkeys(chain(findings.texts(), wordings)))
        probes_2E = vectors_TE[[rows[findings.question], rows[findings.topic]]]
        # Not a matrix product, whose rounding would depend on the number of rows.
        products_T2 = np.vecdot(vectors_TE[[rows[each] for each in own], None], probes_2E)
        return dict(zip(own, map(_Similarity._make, products_T2.tolist()), strict=True))

    return [_evidence(each, similarities(each)) for each in all_findings]


def _evidence(findings: Findings, similarity: _Similarities) -> Evidence:
    ends = [[spoken(concept) for concept in path.concepts[-2:]] for path in findings.paths]
    numbers = {name: n for n, name in enumerate(dict.fromkeys(chain(findings.seen, *ends)))}
    intent = QuestionIntent.of(findings.question)
    candidates = list(_candidate_features(findings, intent, numbers, similarity))
    paths = list(_path_features(findings, intent, similarity))
    return Evidence(
        list(numbers),
        np.array(candidates, np.float32).reshape(-1, len(CANDIDATE_FEATURES)),
        np.array([[numbers[name] for name in pair] for pair in ends], np.intp).reshape(-1, 2),
        np.array([hop_kinds(path) for path in findings.paths], np.intp).reshape(-1, 2),
        np.array(paths, np.float32).reshape(-1, len(PATH_FEATURES)),
    )


def _names_one(findings: Findings) -> bool:
    return any(findings.seen[name].is_object for name in findings.words & findings.seen.keys())


def _candidate_features(
    findings: Findings, intent: QuestionIntent, candidates: Iterable[str], similarity: _Similarities
) -> Iterator[tuple[float, ...]]:
    names_one = _names_one(findings)
    most_similar = max((similarity[name].topic for name in findings.seen), default=0)
    for name in candidates:
        is_seen, is_named, own = name in findings.seen, name in findings.words, similarity[name]
        captions = [
            _Similarity(0, 0),
            *(similarity[each] for each in findings.captions.get(name, ())),
        ]
        features = _CandidateFeatures(
            seen=is_seen,
            named=is_named,
            question_similarity=own.question,
            topic_similarity=own.topic,
            seen_topic_similarity=is_seen and own.topic,
            seen_behind_most_similar=is_seen and most_similar - own.topic,
            seen_and_chooses=is_seen and intent.chooses,
            seen_and_names_a_class=is_seen and intent.names_a_class,
            seen_and_points=is_seen and intent.points,
            seen_and_asks_about=is_seen and intent.asks_about,
            seen_and_names_one=is_seen and names_one,
            named_and_asks_about=is_named and intent.asks_about,
            caption_question_similarity=max(each.question for each in captions),
            caption_topic_similarity=max(each.topic for each in captions),
        )
        yield findings.seen.get(name, Appearance()) + features


def _path_features(
    findings: Findings, intent: QuestionIntent, similarity: _Similarities
) -> Iterator[_PathFeatures]:
    best = max((path.score for path in findings.paths), default=0)
    usual = sum(similarity[relation.wording].question for relation in RELATIONS.values()) / len(
        RELATIONS
    )
    for path in findings.paths:
        *start, middle, entity = map(spoken, path.concepts)
        fact, appearance = path.edges[-1], findings.seen[entity]
        is_head, as_text = fact.head == path.concepts[-1], similarity[fact.text]
        is_asked = fact.relation in intent.relations
        is_about_entity = not start and is_head != (fact.relation == "partof")
        yield _PathFeatures(
            score=path.score,
            behind_best=best - path.score,
            two_hops=len(start),
            log_weight=math.log(max(fact.weight, 0.1)),
            entity_is_head=is_head,
            vague=fact.relation == "relatedto",
            relation_asked=is_asked,
            fact_asked=is_asked and intent.asks_about and is_about_entity,
            asks_about=intent.asks_about,
            middle_named=middle in findings.words,
            entity_named=entity in findings.words,
            entity_confidence=appearance.confidence,
            entity_size=appearance.size,
            start_topic_similarity=similarity[start[0]].topic if start else 0,
            middle_topic_similarity=similarity[middle].topic,
            entity_topic_similarity=similarity[entity].topic,
            relation_question_similarity=similarity[fact.verb].question - usual,
            fact_question_similarity=as_text.question,
            fact_topic_similarity=as_text.topic,
        )
