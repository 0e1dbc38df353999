"""A question's candidate answers, and the clues that speak for each.

C candidates, P paths. A candidate is something seen in the picture, or a concept that a path
passes on its way there. No clue depends on a data set's answers.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kg.paths import GraphPath, spoken
from kg.relations import RELATION_TYPES, RELATIONS
from retrieval import own_cues
from retrieval.cues import Cues
from retrieval.text import Floats, TextEncoder

RELATION_KINDS = 1 + 2 * len(RELATION_TYPES)
"""No edge, or a relation walked forwards or backwards."""

_RELATION_NUMBERS = {name: number for number, name in enumerate(RELATION_TYPES)}


class Sighting(NamedTuple):
    """How one thing appears in a picture."""

    confidence: float = 0
    is_object: float = 0
    is_scene: float = 0
    in_caption: float = 0
    log_count: float = 0
    size: float = 0

    def joined(self, other: Sighting) -> Sighting:
        return Sighting(*map(max, self, other, strict=True))


class Case(NamedTuple):
    """All that was found for one question."""

    question: str
    words: frozenset[str]
    """The question's words, lemmas and entities, as they are spoken."""
    topic: str
    """The words that say what it is about."""
    seen: Mapping[str, Sighting]
    captions: Mapping[str, Sequence[str]]
    """Those that mention each thing."""
    paths: Sequence[GraphPath]
    own_facts: Sequence[own_cues.OwnFact]

    def with_first_paths(self, count: int) -> Case:
        facts = [fact for fact in self.own_facts if fact.number < count]
        return self._replace(paths=self.paths[:count], own_facts=facts)

    def texts(self) -> Iterable[str]:
        """What `weigh` needs the vectors of."""
        concepts = (spoken(concept) for path in self.paths for concept in path.concepts)
        facts = (text for path in self.paths for text in (path.edges[-1].text, path.edges[-1].verb))
        return chain(
            (self.question, self.topic), self.seen, concepts, facts, *self.captions.values()
        )


CANDIDATE_CLUES = (
    *Sighting._fields,
    "seen",
    "named",
    "like_question",
    "like_topic",
    "seen_like_topic",
    "seen_behind_likest",
    "seen_and_chooses",
    "seen_and_names_a_class",
    "seen_and_points",
    "seen_and_asks_about",
    "seen_and_names_one",
    "named_and_asks_about",
    "caption_like_question",
    "caption_like_topic",
)
PATH_CLUES = (
    "score",
    "behind_best",
    "two_hops",
    "log_weight",
    "entity_is_head",
    "vague",
    "relation_asked",
    "fact_asked",
    "asks_about",
    "middle_named",
    "entity_named",
    "entity_confidence",
    "entity_size",
    "start_like_topic",
    "middle_like_topic",
    "entity_like_topic",
    "relation_like_question",
    "fact_like_question",
    "fact_like_topic",
)


class Evidence(NamedTuple):
    candidates: list[str]
    """What is seen comes first."""
    candidate_clues_CX: Floats
    ends_P2: NDArray[np.intp]
    """The candidates at the two ends of each path's last fact: its middle, and its entity."""
    relations_P2: NDArray[np.intp]
    """Each path's `hop_kinds`."""
    path_clues_PY: Floats
    settles_P2: Floats
    """For the user's own facts: how surely the question asks for this very end of one."""


def weigh(cases: Sequence[Case], text: TextEncoder) -> list[Evidence]:
    wordings = [relation.wording for relation in RELATIONS.values()]
    texts = dict.fromkeys(chain(wordings, *(case.texts() for case in cases)))
    rows = {each: row for row, each in enumerate(texts)}
    vectors_TE = text.encode(list(texts), "Encoding concepts and facts")

    def likeness(case: Case) -> dict[str, list[float]]:
        own = list(dict.fromkeys(chain(case.texts(), wordings)))
        probes_2E = vectors_TE[[rows[case.question], rows[case.topic]]]
        # Not a matrix product, whose rounding would depend on the number of rows.
        products_T2 = np.vecdot(vectors_TE[[rows[each] for each in own], None], probes_2E)
        return dict(zip(own, products_T2.tolist(), strict=True))

    return [_evidence(case, likeness(case)) for case in cases]


def _evidence(case: Case, like: Mapping[str, Sequence[float]]) -> Evidence:
    """`like` has each text's likeness to the question, and to its topic."""
    ends = [[spoken(concept) for concept in path.concepts[-2:]] for path in case.paths]
    numbers = {name: n for n, name in enumerate(dict.fromkeys(chain(case.seen, *ends)))}
    wording, settled = own_cues.read(
        Cues.of(case.question), case.paths, case.own_facts, _names_one(case), lambda x: like[x][0]
    )
    settles_P2 = np.zeros((len(ends), 2), np.float32)
    for place, sureness in settled.items():
        settles_P2[place] = sureness
    return Evidence(
        list(numbers),
        np.array(_candidate_clues(case, wording, numbers, like), np.float32).reshape(
            -1, len(CANDIDATE_CLUES)
        ),
        np.array([[numbers[name] for name in pair] for pair in ends], np.intp).reshape(-1, 2),
        np.array([hop_kinds(path) for path in case.paths], np.intp).reshape(-1, 2),
        np.array(_path_clues(case, wording, like), np.float32).reshape(-1, len(PATH_CLUES)),
        settles_P2,
    )


def _names_one(case: Case) -> bool:
    return any(case.seen[name].is_object for name in case.words & case.seen.keys())


def hop_kinds(path: GraphPath) -> tuple[int, int]:
    """The kind of a path's first hop, or 0 for a single fact, and that of its last."""
    *first, last = (
        1 + 2 * _RELATION_NUMBERS[edge.relation] + (edge.head == start)
        for edge, start in zip(path.edges, path.concepts, strict=False)
    )
    return sum(first), last


def _candidate_clues(
    case: Case, wording: Cues, candidates: Iterable[str], like: Mapping[str, Sequence[float]]
) -> list[tuple[float, ...]]:
    cues = [wording.chooses, wording.names_a_class, wording.points, wording.asks_about]
    cues.append(_names_one(case))
    likest = max((like[name][1] for name in case.seen), default=0)
    unseen = (0,) * (2 + len(cues))
    return [
        (
            *case.seen.get(name, Sighting()),
            name in case.seen,
            name in case.words,
            *like[name],
            *((like[name][1], likest - like[name][1], *cues) if name in case.seen else unseen),
            wording.asks_about and name in case.words,
            *map(
                max, zip((0, 0), *(like[each] for each in case.captions.get(name, ())), strict=True)
            ),
        )
        for name in candidates
    ]


def _path_clues(
    case: Case, wording: Cues, like: Mapping[str, Sequence[float]]
) -> list[tuple[float, ...]]:
    best = max((path.score for path in case.paths), default=0)
    usual = sum(like[relation.wording][0] for relation in RELATIONS.values()) / len(RELATIONS)
    clues = []
    for path in case.paths:
        *start, middle, entity = map(spoken, path.concepts)
        fact, sighting = path.edges[-1], case.seen[entity]
        is_head = fact.head == path.concepts[-1]
        is_asked = (fact.wording or fact.relation) in wording.relations
        clues.append(
            (
                path.score,
                best - path.score,
                len(start),
                math.log(max(fact.weight, 0.1)),
                is_head,
                fact.relation == "relatedto",
                is_asked,
                is_asked
                and wording.asks_about
                and not start
                and is_head != (fact.relation == "partof"),
                wording.asks_about,
                middle in case.words,
                entity in case.words,
                sighting.confidence,
                sighting.size,
                like[start[0]][1] if start else 0,
                like[middle][1],
                like[entity][1],
                like[fact.verb][0] - usual,
                *like[fact.text],
            )
        )
    return clues
