"""Which facts really support an answer, and which merely lead to it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from kg.paths import GraphPath, spoken
from kgvqa.context.builder import ContextBuilder
from kgvqa.context.question_kind import QuestionKind
from kgvqa.context.samples import Context, Sample
from retrieval.evidence import PATH_FEATURES
from retrieval.lemmas import lemma
from retrieval.queries.grammar import parse
from retrieval.queries.words import is_content, share_a_stem
from retrieval.ranking import FRAMING_WORDS
from supervqa.metrics import normalise_vqa

_DENIALS = frozenset({"antonym", "notcapableof", "notdesires"})
_EITHER_WAY = frozenset({"relatedto", "partof", "atlocation"})
_BEFORE_A_CLASS = frozenset({"which", "what", "this", "these", "that", "those"})
_FRAMING = FRAMING_WORDS | set("used capable most likely related made name part".split())
_NEAR_PREDICATE, _SAME_PREDICATE = 0.6, 0.8
_SAME_STATEMENT = 0.55
_SEEN = 0.5
_BEHIND_BEST = 0.15


class AnswerLink(NamedTuple):
    """A single fact between an answer and what the question is about."""

    fact: GraphPath
    fit: float
    is_support: bool
    """It says what was asked, and is not just near that."""


@lru_cache(maxsize=2**14)
def answer_key(text: str) -> str:
    """The same for "The Cats." and "cat"."""
    return " ".join(map(lemma, normalise_vqa(text).split()))


def citations(links: Sequence[AnswerLink]) -> list[tuple[GraphPath, float]]:
    best = max((each.fit for each in links if each.is_support), default=0)
    return [(x.fact, x.fit) for x in links if x.is_support and x.fit > best - _BEHIND_BEST]


def links_of(
    answers: Sequence[str], context: Context, builder: ContextBuilder
) -> Mapping[str, list[AnswerLink]]:
    """By `answer_key`."""
    sample, kind = context.sample, QuestionKind.of(context.sample)
    if kind.is_for_looking or (sample.focus and sample.focus.identifies):
        return {}
    context = builder.linked(context, answers)
    if not (paths := context.retrieved.paths):
        return {}
    assert context.evidence
    predicate = _predicate(sample.question)
    vectors_PE = builder.text.encode(
        [" ".join(predicate), *(spoken(x.concepts[-2]) for x in paths)]
    )
    similarities = (vectors_PE[1:] @ vectors_PE[0] * bool(predicate)).tolist()
    rows, facts, links = context.evidence.path_features_PY.tolist(), set(), defaultdict(list)
    for path, row, similarity in zip(paths, rows, similarities, strict=True):
        fact = GraphPath(path.concepts[-2:], path.edges[-1:], path.score)
        middle, entity = (answer_key(spoken(each)) for each in fact.concepts)
        if fact.edges[0].relation in _DENIALS or fact[:2] in facts or share_a_stem(middle, entity):
            continue
        facts.add(fact[:2])
        features = dict(zip(PATH_FEATURES, row, strict=True))
        if similarity >= _NEAR_PREDICATE and _describes_the_entity(fact, features, kind):
            covered = sum(any(share_a_stem(x, y) for y in middle.split()) for x in predicate)
            is_whole = 2 * covered + kind.chooses > len(predicate) or similarity >= _SAME_PREDICATE
            is_apt = fact.edges[0].relation != "hascontext" and (
                kind.chooses or not features["vague"]
            )
            links[entity].append(
                AnswerLink(fact, similarity - features["vague"] / 4, is_whole and is_apt)
            )
        elif _tells_of_the_entity(fact, features, kind):
            fit = max(features["fact_question_similarity"], 0.1)
            links[middle].append(AnswerLink(fact, fit, _is_given(sample, entity, features)))
    return links


def _predicate(question: str) -> list[str]:
    """The "bark" of "Which animal can bark?". A fact about animals says nothing of that."""
    syntax, words = parse(question), []
    for n, word in enumerate(syntax.words):
        before = syntax.word(n - 1)
        is_a_class = (
            before in _BEFORE_A_CLASS
            or (before == "of" and syntax.word(n - 2) in ("kind", "type", "sort", "brand"))
            or (before == "the" and syntax.word(n + 3) in FRAMING_WORDS)  # "the dog in this image"
        )
        if is_content(word) and word not in _FRAMING and not is_a_class:
            words.append(word)
    return words


def _describes_the_entity(
    fact: GraphPath, features: Mapping[str, float], kind: QuestionKind
) -> bool:
    """As "a knife is used for cutting" does, for "Which object is used for cutting?"."""
    relation = fact.edges[0].relation
    is_forward = features["entity_is_head"] or relation in _EITHER_WAY
    is_passive = relation == "receivesaction" and features["relation_question_similarity"] <= 0
    is_meant = kind.chooses or (features["entity_confidence"] >= _SEEN and not kind.points)
    return bool(is_forward and is_meant and not (is_passive or features["entity_named"]))


def _tells_of_the_entity(
    fact: GraphPath, features: Mapping[str, float], kind: QuestionKind
) -> bool:
    """As the same fact does, for "What is this used for?"."""
    is_forward = features["entity_is_head"] != (fact.edges[0].relation == "partof")
    is_restated = features["fact_question_similarity"] >= _SAME_STATEMENT and not kind.chooses
    is_asked = features["relation_asked"] and (features["asks_about"] or is_restated)
    is_new = features["entity_confidence"] >= _SEEN and not features["middle_named"]
    return bool(is_forward and is_asked and is_new and not features["vague"])


def _is_given(sample: Sample, entity: str, features: Mapping[str, float]) -> bool:
    """Whether the question is about that thing, and not about another in the photo."""
    if features["entity_named"] or sample.focus is None:
        return True
    subject = sample.focus.subject
    return subject is not None and entity in (answer_key(subject.name), answer_key(subject.kind))
