"""Join the question's and the picture's neighbourhoods at the middle concept, and rank the paths.

Every path ends in a fact about an image entity. A two-hop path scores as that fact, plus what its
link from a question entity adds. Scores are in units of cosine similarity to the question.
"""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import accumulate, pairwise
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from kg.paths import NOTES, Edge, GraphPath
from retrieval.encoders.text import Floats
from retrieval.neighbourhoods import Neighbourhood
from retrieval.offensive import is_offensive_path
from retrieval.relevance import Relevance
from retrieval.weights import WEIGHTS

Rows = NDArray[np.intp]

# Words that frame a question about a picture without saying what it is about.
FRAMING_WORDS = frozenset(
    """belong belongs call called category find found image images item items kind like object
    objects photo photograph picture pictured relate related scene see seen show shown sort thing
    things type use usually""".split()
)
_SHORTLIST = 100


class _Side:
    """The edges of several entities, end to end."""

    def __init__(self, entities: Sequence[Neighbourhood]) -> None:
        self.entities = sorted(entities, key=attrgetter("concept_id"))
        self.starts = [0, *accumulate(map(len, self.entities))]
        self.ids = np.concatenate([entity.ids for entity in self.entities])
        self.heaviest = np.concatenate([entity.heaviest for entity in self.entities])

    def owners(self, rows: Rows) -> Rows:
        return np.array(self.starts[1:]).searchsorted(rows, side="right")

    def concept_ids(self, rows: Rows) -> Rows:
        return np.array([entity.concept_id for entity in self.entities]).take(self.owners(rows))

    def is_own(self) -> NDArray[np.bool_]:
        """For a graph with users' facts."""
        notes = (entity.notes for entity in self.entities if entity.notes is not None)
        return np.concatenate([each[:, NOTES.index("file")] != "" for each in notes])

    def locate(self, row: int) -> tuple[Neighbourhood, int]:
        owner = bisect_right(self.starts, row) - 1
        return self.entities[owner], row - self.starts[owner]


class Candidates:
    """All single facts about the image entities (not empty), then all two-hop walks.

    `marks` has a False for each concept of the graph. It is borrowed, and left as it was.
    """

    def __init__(
        self,
        question: Sequence[Neighbourhood],
        image: Sequence[Neighbourhood],
        trusted: Collection[str],
        relevance: Relevance,
        marks: NDArray[np.bool_],
    ) -> None:
        self._image = _Side(image)
        self._question_ids = [entity.concept_id for entity in question]
        named = [entity.concept_id for entity in question if entity.concept not in FRAMING_WORDS]
        scores = _fact_scores(self._image, named, trusted, relevance)
        self._facts = np.arange(len(scores))
        self._links = np.full(len(scores), -1)
        if question:
            self._question = _Side(question)
            links, facts = _join(self._question, self._image, marks)
            link_scores = _link_scores(self._question, relevance)
            scores = np.concatenate([scores, scores.take(facts) + link_scores.take(links)])
            self._facts = np.concatenate([self._facts, facts])
            self._links = np.concatenate([self._links, links])
        self._scores = scores

    def drop_own(self) -> bool:
        """Leave out every path through one of the user's facts, and say whether any is left."""
        kept = ~self._image.is_own()[self._facts]
        if self._question_ids:
            kept &= (self._links < 0) | ~self._question.is_own()[self._links]
        self._keep(kept)
        return bool(kept.any())

    def best(self, count: int) -> list[GraphPath]:
        """The top paths, with repeats marked down. Ties go to the shorter, then by name."""
        return self._inoffensive(lambda: self._best(count))

    def best_of_each(self) -> list[GraphPath]:
        """Each image entity's best single fact and best two-hop walk, by score."""
        return self._inoffensive(self._best_of_each)

    def _inoffensive(self, choose: Callable[[], dict[int, float]]) -> list[GraphPath]:
        """Only the chosen paths are checked, since few are offensive and there are thousands."""
        while len(self._scores):
            paths = {each: self._path(each, score) for each, score in choose().items()}
            if not (offensive := [each for each in paths if is_offensive_path(paths[each])]):
                return list(paths.values())
            self._keep(np.isin(np.arange(len(self._scores)), offensive, invert=True))
        return []

    def _keep(self, kept: NDArray[np.bool_]) -> None:
        self._facts, self._links = self._facts[kept], self._links[kept]
        self._scores = self._scores[kept]

    def _best(self, count: int) -> dict[int, float]:
        shortlist = self._top(max(_SHORTLIST, 4 * count))
        facts = self._facts.take(shortlist)
        entity_uses = [0] * len(self._image.entities)
        fact_links: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        kept: list[tuple[float, int]] = []
        for candidate, score, link, entity, middle in zip(
            shortlist.tolist(),
            self._scores.take(shortlist).tolist(),
            self._links.take(shortlist).tolist(),
            self._image.owners(facts).tolist(),
            self._image.ids.take(facts).tolist(),
            strict=True,
        ):
            if len(kept) >= count and score < -kept[count - 1][0]:
                break
            links = fact_links[middle, entity]
            if link not in links:
                score -= WEIGHTS.repeated_fact * len(links)
                score -= WEIGHTS.repeated_entity * entity_uses[entity]
                links.append(link)
                entity_uses[entity] += 1
                insort(kept, (-score, candidate))
        return {candidate: -score for score, candidate in kept[:count]}

    def _best_of_each(self) -> dict[int, float]:
        singles = int((self._links < 0).sum())
        facts = self._facts[:singles].searchsorted(self._image.starts)
        walks = singles + self._facts[singles:].searchsorted(self._image.starts)
        spans = [*pairwise(facts.tolist()), *pairwise(walks.tolist())]
        best = [a + int(self._scores[a:b].argmax()) for a, b in spans if a < b]
        best.sort(key=lambda candidate: -self._scores.item(candidate))
        return {candidate: self._scores.item(candidate) for candidate in best}

    def best_own(self, count: int) -> list[GraphPath]:
        """The best single facts among the user's."""
        if self._image.entities[0].notes is None:
            return []
        [rows] = (self._image.is_own()[self._facts] & (self._links < 0)).nonzero()
        best = rows[(-self._scores[rows]).argsort(kind="stable")[:count]].tolist()
        return [self._path(candidate, self._scores.item(candidate)) for candidate in best]

    def walks(self) -> list[GraphPath]:
        """Every path that starts at a question entity, each hop by its heaviest edge."""
        direct = self._image.heaviest & np.isin(self._image.ids, self._question_ids)
        chosen = np.flatnonzero(direct[self._facts] | (self._links >= 0)).tolist()
        return [self._path(candidate, self._scores.item(candidate)) for candidate in chosen]

    def _top(self, count: int) -> Rows:
        cut = max(len(self._scores) - count, 0)
        rows: Rows = np.flatnonzero(self._scores >= np.partition(self._scores, cut)[cut])
        order: Rows = (-self._scores.take(rows)).argsort(kind="stable")
        return rows[order[:count]]

    def _path(self, candidate: int, score: float) -> GraphPath:
        entity, row = self._image.locate(self._facts.item(candidate))
        concepts: tuple[str, ...] = entity.neighbours[row], entity.concept
        edges: tuple[Edge, ...] = (entity.edge(row),)
        if (link := self._links.item(candidate)) >= 0:
            start, row = self._question.locate(link)
            concepts, edges = (start.concept, *concepts), (start.edge(row), *edges)
        return GraphPath(concepts, edges, round(score, 4))


def _fact_scores(
    image: _Side, named: list[int], trusted: Collection[str], relevance: Relevance
) -> Floats:
    entities = image.entities
    own_scores = [
        WEIGHTS.entity_similarity * relevance.similarity(entity.pieces)
        + WEIGHTS.entity_named * (entity.concept_id in named)
        - WEIGHTS.entity_doubtful * (entity.concept not in trusted)
        for entity in entities
    ]
    scores: Floats = np.concatenate([entity.neighbour_similarity(relevance) for entity in entities])
    scores += np.concatenate(
        [e.fact_priors + own for e, own in zip(entities, own_scores, strict=True)]
    )
    scores += relevance.relations.take(np.concatenate([entity.relations for entity in entities]))
    for concept_id in named:
        scores[image.ids == concept_id] += WEIGHTS.neighbour_named
    return scores


def _link_scores(question: _Side, relevance: Relevance) -> Floats:
    def own_score(entity: Neighbourhood) -> float:
        similarity = WEIGHTS.link_similarity * relevance.similarity(entity.pieces)
        return similarity - WEIGHTS.link_from_framing * (entity.concept in FRAMING_WORDS)

    return np.concatenate([entity.link_priors + own_score(entity) for entity in question.entities])


def _join(question: _Side, image: _Side, marks: NDArray[np.bool_]) -> tuple[Rows, Rows]:
    """The pairs of rows that meet at a neighbour and belong to different entities."""
    [facts] = (_among(image.ids, question.ids, marks) & image.heaviest).nonzero()
    wanted = image.ids.take(facts)
    [links] = (_among(question.ids, wanted, marks) & question.heaviest).nonzero()
    links = links.take(question.ids.take(links).argsort(kind="stable"))
    middles = question.ids.take(links)
    first = middles.searchsorted(wanted)
    counts = middles.searchsorted(wanted, side="right") - first
    facts = facts.repeat(counts)
    links = links.take((first + counts - counts.cumsum()).repeat(counts) + np.arange(len(facts)))
    distinct = question.concept_ids(links) != image.concept_ids(facts)
    return links[distinct], facts[distinct]


def _among(ids: Rows, others: Rows, marks: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """`np.isin`, without clearing a table as large as the graph each time."""
    marks[others] = True
    try:
        return marks.take(ids)
    finally:
        marks[others] = False
