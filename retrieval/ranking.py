"""Join the question's and the picture's neighbourhoods at the middle concept, and rank the paths.

Every path ends in a fact about an image entity. A two-hop path scores as that fact, plus what its
link from a question entity adds. Scores are in units of cosine likeness to the question.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kg.paths import GraphPath
from kg.relations import RELATION_NAMES
from retrieval.neighbourhoods import Neighbourhood
from retrieval.relevance import Relevance
from retrieval.text import Floats

Rows = NDArray[np.intp]

# Words that frame a question about a picture without saying what it is about.
FRAMING_WORDS = frozenset(
    """belong belongs call called category find found image images item items kind like object
    objects photo photograph picture pictured relate related scene see seen show shown sort thing
    things type use usually""".split()  # noqa: SIM905
)
_SHORTLIST = 100


@dataclass(frozen=True, kw_only=True, slots=True)
class Weights:
    """Chosen on training questions alone; docs/retrieval.md has the method."""

    entity_likeness: float = 0.25
    entity_hub: float = 0.06
    entity_named: float = 0.06
    neighbour_named: float = 0.2
    log_weight: float = 0.01
    entity_is_head: float = 0.06
    negation: float = 0.06
    link: float = 0.08
    link_likeness: float = 0.25
    link_hub: float = 0.005
    middle_hub: float = 0.01
    link_from_framing: float = 0.2
    repeated_fact: float = 0.4
    repeated_entity: float = 0.01


WEIGHTS = Weights()
_NEGATIVE = np.isin(RELATION_NAMES, ["antonym", "notcapableof", "notdesires", "hascontext"])
_DIRECTED = ~np.isin(RELATION_NAMES, ["antonym", "relatedto"])


class _Side:
    """The edges of several entities, end to end."""

    def __init__(self, entities: Sequence[Neighbourhood]) -> None:
        self.entities = entities
        self.sizes = np.array([len(entity) for entity in entities])
        self.starts = self.sizes.cumsum() - self.sizes
        self.owners = np.repeat(np.arange(len(entities)), self.sizes)
        self.concept_ids = np.array([entity.concept_id for entity in entities])
        self.ids = np.concatenate([entity.ids for entity in entities])
        self.relations = np.concatenate([entity.relations for entity in entities])
        self.log_weights = np.concatenate([entity.log_weights for entity in entities])
        self.heaviest = np.concatenate([entity.heaviest for entity in entities])

    def locate(self, row: int) -> tuple[Neighbourhood, int]:
        owner = self.owners[row]
        return self.entities[owner], row - self.starts[owner]


class Candidates:
    """All single facts about the image entities (not empty), then all two-hop walks."""

    def __init__(
        self,
        question: Sequence[Neighbourhood],
        image: Sequence[Neighbourhood],
        relevance: Relevance,
    ) -> None:
        self._image = _Side(sorted(image, key=lambda entity: entity.concept_id))
        self._question_ids = [entity.concept_id for entity in question]
        named = [entity.concept_id for entity in question if entity.concept not in FRAMING_WORDS]
        scores = _fact_scores(self._image, named, relevance)
        self._facts = np.arange(len(scores))
        self._links = np.full(len(scores), -1)
        if question:
            self._question = _Side(sorted(question, key=lambda entity: entity.concept_id))
            links, facts = _join(self._question, self._image)
            link_scores = _link_scores(self._question, relevance)
            scores = np.concatenate([scores, scores[facts] + link_scores[links]])
            self._facts = np.concatenate([self._facts, facts])
            self._links = np.concatenate([self._links, links])
        self._scores = scores

    def best(self, count: int) -> list[GraphPath]:
        """The top paths, with repeats marked down. Ties go to the shorter, then by name."""
        shortlist = self._top(max(_SHORTLIST, 4 * count))
        facts = self._facts[shortlist]
        entity_uses: Counter[int] = Counter()
        fact_uses: Counter[tuple[int, int]] = Counter()
        walked = set()
        marked = []
        for candidate, score, link, entity, middle in zip(
            shortlist.tolist(),
            self._scores[shortlist].tolist(),
            self._links[shortlist].tolist(),
            self._image.owners[facts].tolist(),
            self._image.ids[facts].tolist(),
            strict=True,
        ):
            if (link, middle, entity) in walked:
                continue
            walked.add((link, middle, entity))
            score -= WEIGHTS.repeated_fact * fact_uses[middle, entity]
            score -= WEIGHTS.repeated_entity * entity_uses[entity]
            fact_uses[middle, entity] += 1
            entity_uses[entity] += 1
            marked.append((-score, candidate))
        return [self._path(candidate, -score) for score, candidate in sorted(marked)[:count]]

    def walks(self) -> list[GraphPath]:
        """Every path that starts at a question entity, each hop by its heaviest edge."""
        direct = self._image.heaviest & np.isin(self._image.ids, self._question_ids)
        chosen = np.flatnonzero(direct[self._facts] | (self._links >= 0)).tolist()
        return [self._path(candidate, float(self._scores[candidate])) for candidate in chosen]

    def _top(self, count: int) -> Rows:
        cut = max(len(self._scores) - count, 0)
        rows = np.flatnonzero(self._scores >= np.partition(self._scores, cut)[cut])
        return rows[np.argsort(-self._scores[rows], kind="stable")[:count]]

    def _path(self, candidate: int, score: float) -> GraphPath:
        entity, row = self._image.locate(self._facts[candidate])
        concepts, edges = [entity.neighbours[row], entity.concept], [entity.edge(row)]
        if (link := self._links[candidate]) >= 0:
            start, row = self._question.locate(link)
            concepts, edges = [start.concept, *concepts], [start.edge(row), *edges]
        return GraphPath(tuple(concepts), tuple(edges), round(score, 4))


def _fact_scores(image: _Side, named: list[int], relevance: Relevance) -> Floats:
    likeness = [entity.composition @ relevance.pieces for entity in image.entities]
    entity_scores = (
        WEIGHTS.entity_likeness * np.array([each[-1] for each in likeness])
        + WEIGHTS.entity_named * np.array([each in named for each in image.concept_ids])
        - WEIGHTS.entity_hub * np.log(image.sizes)
    )
    forward = np.concatenate([entity.forward for entity in image.entities])
    scores: Floats = np.concatenate([each[:-1] for each in likeness])
    scores += np.repeat(entity_scores, image.sizes)
    scores += (relevance.relations - WEIGHTS.negation * _NEGATIVE)[image.relations]
    scores += WEIGHTS.log_weight * image.log_weights
    scores[forward & _DIRECTED[image.relations]] += WEIGHTS.entity_is_head
    for concept_id in named:
        scores[image.ids == concept_id] += WEIGHTS.neighbour_named
    return scores


def _link_scores(question: _Side, relevance: Relevance) -> Floats:
    entity_scores = [
        WEIGHTS.link
        + WEIGHTS.link_likeness * entity.likeness(relevance)
        - WEIGHTS.link_hub * np.log(len(entity))
        - WEIGHTS.link_from_framing * (entity.concept in FRAMING_WORDS)
        for entity in question.entities
    ]
    scores: Floats = np.repeat(np.array(entity_scores, np.float32), question.sizes)
    scores -= WEIGHTS.middle_hub * np.concatenate([e.log_degrees for e in question.entities])
    scores -= WEIGHTS.negation * _NEGATIVE[question.relations]
    scores += WEIGHTS.log_weight * question.log_weights
    return scores


def _join(question: _Side, image: _Side) -> tuple[Rows, Rows]:
    """The pairs of rows that meet at a neighbour and belong to different entities."""
    links = np.flatnonzero(question.heaviest)
    links = links[np.argsort(question.ids[links], kind="stable")]
    middles = question.ids[links]
    facts = np.flatnonzero(image.heaviest & np.isin(image.ids, middles, kind="table"))
    first = np.searchsorted(middles, image.ids[facts])
    counts = np.searchsorted(middles, image.ids[facts], side="right") - first
    facts = np.repeat(facts, counts)
    links = links[np.repeat(first - (counts.cumsum() - counts), counts) + np.arange(len(facts))]
    distinct = (
        question.concept_ids[question.owners[links]] != image.concept_ids[image.owners[facts]]
    )
    return links[distinct], facts[distinct]
