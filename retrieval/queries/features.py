"""What speaks for and against each reading of a question.

R readings, P parts (the hops of all of them), W words, F features.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kg.chains import Hop
from kg.quantities import Notation, quantity
from retrieval.encoders.text import Floats
from retrieval.lemmas import lemma
from retrieval.queries.attributes import KINDS, Attribute
from retrieval.queries.constraints import answer_fit
from retrieval.queries.grammar import OPENINGS
from retrieval.queries.linking import EXACT, MATCHES, PARTIAL, UNKNOWN, Referent
from retrieval.queries.readings import FORMS, LIST, ONE_SEEN, STARTS, WHETHER, Condition, Reading
from retrieval.queries.roles import (
    POSSESSIVES,
    head_voice,
    is_a_noun,
    is_owner,
    is_possessed,
    preposition_fit,
    word_voice,
)
from retrieval.queries.search import ReadingSearch
from retrieval.queries.topics import Topics
from retrieval.queries.words import AUXILIARIES, SHIFTS, content_words, is_content, is_participle


class ReadingFeatures(NamedTuple):
    question_F: Floats
    readings_RF: Floats
    words_RWF: Floats
    parts_PF: Floats
    owners_P: np.ndarray
    """Each part's reading."""


class _Part(NamedTuple):
    hop: Hop
    role: str
    share: float
    """Of the concepts that it starts from, how many have such a fact."""
    previous: int | None
    """The part that leads to it, or None at the subject."""
    condition: Condition | None = None


_ROLES = ("link", "answer", "set", "condition", "ranking")


def _one_hot(value: object, choices: Sequence[object]) -> list[bool]:
    return [value == each for each in choices]


def features_of(
    search: ReadingSearch,
    readings: Sequence[Reading],
    topics: Topics,
) -> ReadingFeatures:
    similarity, syntax = search.similarity, search.syntax
    fixed_WF = np.hstack([similarity.words_WF, _word_features(search)])
    pairs_WAF = np.concatenate(
        [similarity.pairs_WAF, np.zeros((1, *similarity.pairs_WAF.shape[1:]))]
    )
    determiners = cache(search.schema.determiners)
    own, words, parts, owners, numbers, aligned, sides = [], [], [], [], [], [], []
    for number, reading in enumerate(readings):
        its_parts, its_words = list(_parts(search, reading)), search.aligned(reading)
        attributes = [search.vectors.numbers[part.hop] for part in its_parts]
        own.append(_reading_features(search, reading))
        covered_WF = similarity.pairs_WAF[:, attributes].max(1)
        # "Its club's country" may be one column, beside the club's.
        implied = [search.vectors.numbers[x] for part in its_parts for x in determiners(part.hop)]
        implied_W1 = similarity.affinity_WA[:, implied].max(1, initial=0, keepdims=True)
        uses_WF = _word_uses(search, reading, its_words)
        # What a name happens to mean says nothing about the reading that uses it.
        meaning_WF = np.hstack([fixed_WF, covered_WF, implied_W1]) * (1 - uses_WF[:, :1])
        words.append(np.hstack([meaning_WF, uses_WF]))
        parts += [
            _part_features(search, reading, its_parts, its_words, n) for n in range(len(its_parts))
        ]
        owners += [number] * len(its_parts)
        numbers += attributes
        aligned += [-1 if word is None else word for word in its_words]
        sides += [int(part.hop.forward) for part in its_parts]
    parts_PF = np.array(parts, np.float32)
    gives_answer_P1 = parts_PF[:, [_ROLES.index("answer")]]
    question = [
        *topics.scopes(similarity.topics_T),
        similarity.topics_T.max(),
        (topics.centres_TE @ similarity.question_E).max(),
        syntax.pointer is not None,
        len(similarity.positions) / 5,
        *_one_hot(syntax.opening, OPENINGS),
    ]
    parts_PF = np.hstack(
        [
            parts_PF,
            pairs_WAF[aligned, numbers],
            similarity.attributes_AF[numbers],
            similarity.ends_A2F[numbers, sides] * gives_answer_P1,
        ]
    )
    own_RF = np.hstack([own, _joint_similarity(search, numbers, owners)])
    arrays = (np.array(each, np.float32) for each in (question, own_RF, words, parts_PF))
    return ReadingFeatures(*arrays, np.array(owners))  # type: ignore[call-arg]


def _joint_similarity(search: ReadingSearch, attributes: list[int], owners: list[int]) -> Floats:
    """Of the question to each reading's attributes together, also relative to the best."""
    starts_R = np.flatnonzero(np.diff(owners, prepend=-1))
    columns = []
    for vectors_AE in (search.vectors.phrases_AE, search.vectors.questions_AE):
        sums_RE = np.add.reduceat(vectors_AE[attributes], starts_R)
        cosines_R = sums_RE @ search.similarity.question_E / np.linalg.norm(sums_RE, axis=1)
        columns += [cosines_R, 5 * (cosines_R - cosines_R.max())]
    return np.stack(columns, 1)


def _parts(search: ReadingSearch, reading: Reading) -> Iterator[_Part]:
    """In the order of `reading.hops`."""
    first, after = search.shares(reading._replace(before=())), search.schema.after
    is_narrowed = bool(reading.conditions or reading.ranking)
    shares, focus = first, None
    for n, hop in enumerate(reading.before):
        is_last = n == len(reading.before) - 1 and reading.form != WHETHER
        role = "link" if not is_last else "set" if is_narrowed else "answer"
        yield _Part(hop, role, shares.get(hop, 0), focus)
        shares, focus = after(hop), n
    count = len(reading.before)
    for condition in reading.conditions:
        *links, last = condition.hops
        for hop in links:
            yield _Part(hop, "link", shares.get(hop, 0), focus)
        share = (after(links[-1]) if links else shares).get(last, 0)
        yield _Part(last, "condition", share, count if links else focus, condition)
        count += len(condition.hops)
    if reading.ranking:
        yield _Part(reading.ranking.hop, "ranking", 1, focus)
    for hop in reading.after:
        yield _Part(hop, "answer", 1, focus)


def _part_features(
    search: ReadingSearch,
    reading: Reading,
    parts: Sequence[_Part],
    words: Sequence[int | None],
    n: int,
) -> list[float]:
    syntax, part, word = search.syntax, parts[n], words[n]
    attribute, hop, condition = search.schema.attribute(part.hop), part.hop, part.condition
    previous = None if part.previous is None else parts[part.previous]
    position = None if word is None else search.similarity.positions[word]
    earlier = None if part.previous is None else words[part.previous]
    order = 0.0
    if word is not None and earlier is not None:
        order = 1 if search.depth(reading, word) > search.depth(reading, earlier) else -1
    is_as_written = hop.forward != attribute.is_swapped
    voice = 0 if position is None else word_voice(syntax, position, search.anchor(reading))
    shares_word = (
        word is not None and search.similarity.pairs_WAF[word, search.vectors.numbers[hop], 0]
    )
    voice *= head_voice(attribute, bool(position and is_a_noun(syntax, position))) * (
        1 if is_as_written else -1
    )
    gives_answer = part.role == "answer" and reading.form == LIST
    value = condition.value if condition else None
    named = reading.subjects[0] if previous is None and len(reading.subjects) == 1 else None
    return [
        *_one_hot(part.role, _ROLES),
        *_one_hot(attribute.kind if hop.forward else None, KINDS),
        *_one_hot(syntax.opening if gives_answer else None, OPENINGS),
        hop.forward,
        part.share,
        part.share == 1,
        part.share == 0,
        previous is None,
        word is None,
        order,
        voice,
        voice * shares_word,
        preposition_fit(syntax, position, attribute),
        attribute.phrase.endswith("s") and attribute.phrase.isalpha(),
        attribute.is_class,
        attribute.is_alias,
        attribute.phrase.endswith(("with", "to")),
        bool(previous and previous.hop == hop.inverse),
        bool(previous and not previous.hop.forward and hop.forward),
        bool(previous and search.schema.determines(previous.hop.inverse, hop)),
        bool(named and not hop.forward and not any(node.is_thing for node in named.nodes)),
        bool(named and hop not in named.own_hops and hop in named.hops),
        bool(value and hop.inverse in value.own_hops),
        bool(value and value.match == UNKNOWN),
        _value_likeness(search, value, hop),
        bool(condition and condition.bound),
        bool(condition and not condition.span),
        _unit_fit(condition, attribute),
        bool(position and syntax.word(position - 1) in ("which", "what", "many")),
        len(parts) == 1,
        bool(position and is_possessed(syntax, position)),
        bool(position and is_owner(syntax, position)),
        not hop.forward and attribute.kind == "text" and hop.inverse in search.schema.beside(hop),
        syntax.opening == "how many" and part.role == "answer" and reading.form != LIST,
        answer_fit(syntax, attribute, hop) * gives_answer,
    ]


def _value_likeness(search: ReadingSearch, value: Referent | None, hop: Hop) -> float:
    positions = search.similarity.positions
    words = [positions.index(n) for n in (value.span if value else ()) if n in positions]
    return float(search.similarity.pairs_WAF[words, search.vectors.numbers[hop], -1].max(initial=0))


def _unit_fit(condition: Condition | None, attribute: Attribute) -> float:
    amount = condition and condition.bound and quantity(condition.bound.amount, Notation())
    if not amount:
        return 0
    if not amount.unit:
        return (attribute.kind in ("year", "date")) == (amount.to("date") is not None)
    return 0 if not attribute.unit else 1 if amount.to(attribute.unit) else -1


def _reading_features(search: ReadingSearch, reading: Reading) -> list[float]:
    syntax, mentions = search.syntax, reading.mentions
    hops = (*reading.before, *reading.after)
    subject = reading.subjects[0] if reading.subjects else None
    uses_picture = any(not each.span for each in reading.subjects) or any(
        x.value and not x.value.span for x in reading.conditions
    )
    bounds = [x.bound for x in reading.conditions if x.bound]
    uses_degree = bool(reading.ranking) or any(bound.degree for bound in bounds)
    is_superlative = bool(syntax.degree and syntax.words[syntax.degree.span[0]].endswith("st"))
    names_the_seen = bool(subject and any(subject.nodes == each.nodes for each in search.seen))
    points = syntax.pointer is not None
    return [
        *_one_hot(reading.start, STARTS),
        *_one_hot(reading.form, FORMS),
        *(sum(each.match == match for each in mentions) for match in MATCHES),
        *_one_hot(len(hops), range(4)),
        len(reading.conditions),
        bool(reading.ranking),
        bool(reading.after),
        points and uses_picture,
        points and not uses_picture and not names_the_seen,
        not points and uses_picture,
        len(search.seen) > 1 and reading.start != ONE_SEEN and uses_picture,
        len(search.seen) > 1 and not uses_picture,
        syntax.has("of these", "of them", "of those", "of the two", "which one", "which is"),
        bool(subject and subject.span and len(subject.nodes) > 1),
        bool(subject and subject.span and syntax.word(subject.span.start - 1) in ("a", "an")),
        sum(bound not in bounds for bound in syntax.bounds),
        bool(syntax.degree) and not uses_degree,
        is_superlative,
        syntax.wants_others,
        any(a == b.inverse for a, b in pairwise(hops)),
        syntax.opening == "how many",
        syntax.opening == "none",
        syntax.has("which"),
    ]


def _word_features(search: ReadingSearch) -> Floats:
    syntax = search.syntax
    unknown = {lemma(word) for label in search.unknown_labels for word in content_words(label)}
    rows = []
    for n in search.similarity.positions:
        word, before, after = (syntax.word(n + offset) for offset in (0, -1, 1))
        matches = {each.match for each in search.mentions if n in each.span}
        rows.append(
            [
                EXACT in matches,
                PARTIAL in matches,
                lemma(word) in unknown,
                n > 0 and syntax.typed[n][0].isupper(),
                not word.isalpha(),
                n < syntax.main,
                before in ("this", "these", "those"),
                before == "the",
                before in ("a", "an"),
                before in POSSESSIVES,
                before in ("which", "what", "many"),
                before in ("i", "we", "you", "it", "to") or before in AUXILIARIES,
                before in ("who", "how"),
                syntax.word(n - 2) in ("of", "for") and before == "the" and syntax.pointer is None,
                after == "'s",
                after == "of",
                after in ("that", "which", "who", "where", "we"),
                is_content(before),
                is_content(after),
                is_participle(word),
                word.endswith("ly"),
                is_possessed(syntax, n),
                is_owner(syntax, n),
                word in SHIFTS,
                "or" in syntax.words[max(n - 2, 0) : n + 3],
            ]
        )
    return np.array(rows, np.float32).reshape(len(rows), 25)


def _word_uses(search: ReadingSearch, reading: Reading, aligned: Sequence[int | None]) -> Floats:
    """Whether each word is accounted for, first by an exact name, or is next to one that is."""
    positions, syntax = search.similarity.positions, search.syntax
    named = {n for each in reading.mentions if each.match != UNKNOWN for n in each.span}
    exact = {n for each in reading.mentions if each.match == EXACT for n in each.span}
    assumed = {n for each in reading.mentions if each.match == UNKNOWN for n in each.span}
    operators = {n for each in reading.conditions if each.bound for n in each.span}
    if syntax.degree and (
        reading.ranking or any(x.bound and x.bound.degree for x in reading.conditions)
    ):
        operators.update(syntax.degree.span)
    if syntax.negation is not None:
        operators.add(syntax.negation)
    matched = {positions[word] for word in aligned if word is not None}
    rows = [
        [
            n in exact,
            n in named,
            n in assumed,
            n in operators,
            n in matched,
            n + 1 in matched,
            n - 1 in matched,
            n + 1 in named,
            n - 1 in named,
        ]
        for n in positions
    ]
    return np.array(rows, np.float32).reshape(len(rows), 9)
