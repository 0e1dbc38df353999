"""Questions and labels in, ranked paths out."""

import json
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from kg import search
from kg.paths import Edge, GraphPath
from kg.store import Graph
from retrieval.cache import Cache, chunks, digest
from retrieval.encoders.text import TextEncoder
from retrieval.neighbourhoods import Neighbourhoods
from retrieval.offensive import is_offensive_path
from retrieval.ranking import FRAMING_WORDS, Candidates
from retrieval.relevance import RelevanceModel

if TYPE_CHECKING:
    from retrieval.entities import EntityLinker

VERSION = 5
"""Part of every cache key. Raise it with any change to linking or ranking."""

QUERIES_PER_SEARCH = 2048
_WARM_HUBS = 256
_WARM_EDGES = 300_000


class ImageEntities(NamedTuple):
    sure: Sequence[str]
    doubtful: Sequence[str] = ()
    """They count for less."""


class Query(NamedTuple):
    question: str
    labels: tuple[str, ...]
    k: int = 10
    entities: ImageEntities | None = None
    """In place of labels. The user's best facts and each entity's best paths then follow the top
    k, so that every entity can become an answer."""
    own_facts: bool = True
    """Whether a path may use the user's facts."""


class Retrieved(NamedTuple):
    question_entities: list[str]
    image_entities: list[str]
    paths: list[GraphPath]

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "paths": [path.to_json() for path in self.paths]}

    @classmethod
    def from_cache(cls, stored: bytes) -> Self:
        question_entities, image_entities, rows = json.loads(stored)
        paths = [
            GraphPath(tuple(concepts), tuple(Edge(*edge) for edge in edges), score)
            for concepts, edges, score in rows
        ]
        return cls(question_entities, image_entities, paths)


class Retriever:
    """For one thread at a time. `graph` is given again after an ingest, through `use`."""

    def __init__(self, graph: Graph, text: TextEncoder) -> None:
        self.text = text
        self.use(graph)

    def use(self, graph: Graph) -> None:
        self.graph = graph
        self._marks = np.zeros(graph.info.concepts, np.bool_)
        self.__dict__.pop("_neighbourhoods", None)

    @property
    def identity(self) -> str:
        return digest(VERSION, self.graph.info.version, self.text.identity)

    def warm_up(self) -> None:
        """Load the models and fetch the largest hubs, which would each slow a first question."""
        names, degrees = zip(*self.graph.hubs(_WARM_HUBS), strict=True)
        hubs = names[: max(1, sum(total <= _WARM_EDGES for total in accumulate(degrees)))]
        self._neighbourhoods.of((), hubs)
        list(self.top_paths([Query(f"What is this {hubs[0]} used for?", hubs[:1])]))

    def top_paths(self, queries: Sequence[Query]) -> Iterator[Retrieved]:
        for query, (question, image, found) in zip(queries, self.candidates(queries), strict=True):
            if found and not query.own_facts and self.graph.info.files:
                found = found if found.drop_own() else None
            paths = found.best(query.k) if found else []
            if found and query.entities:
                listed = {path[:2] for path in paths}
                paths += [path for path in found.best_own(query.k) if path[:2] not in listed]
                walked = {path.concepts for path in paths}
                paths += [path for path in found.best_of_each() if path.concepts not in walked]
            yield Retrieved(question, image, paths)

    def cached_top_paths(self, queries: Sequence[Query], cache: Cache) -> list[Retrieved]:
        identity = self.identity
        stored = cache.fill(
            queries,
            lambda query: digest(identity, query),
            lambda missing: (json.dumps(each).encode() for each in self.top_paths(missing)),
            chunk=QUERIES_PER_SEARCH,
            description="Finding paths",
        )
        return [Retrieved.from_cache(each) for each in stored]

    def all_paths(self, queries: Sequence[Query]) -> Iterator[Retrieved]:
        """The two-hop search, uncut and sorted by score.

        One question gets the literal query. Several share the look-ups of its two halves, which
        gives the same walks.
        """
        for question, image, candidates in self.candidates(queries):
            paths = candidates.walks() if candidates and question else []
            if candidates and question and len(queries) == 1:
                scores = {path.concepts: path.score for path in paths}
                walks = search.walks(self.graph, question, image)
                paths = [GraphPath(concepts, edges, scores[concepts]) for concepts, edges in walks]
            paths.sort(key=lambda path: (-path.score, len(path.concepts), path.concepts))
            yield Retrieved(question, image, paths)

    def facts_between(self, concepts: Collection[str], others: Collection[str]) -> list[GraphPath]:
        """ConceptNet's single facts from each of `concepts` (which need not exist) to `others`."""
        paths, wanted = [], set(others)
        for each in self._neighbourhoods.of(self._neighbourhoods.known(concepts), ()).values():
            rows = (row for row, name in enumerate(each.neighbours) if name in wanted)
            paths += [
                GraphPath((each.concept, each.neighbours[r]), (each.edge(r),), 0) for r in rows
            ]
        return sorted(x for x in paths if not (x.edges[0].file or is_offensive_path(x)))

    def candidates(
        self, queries: Sequence[Query]
    ) -> Iterator[tuple[list[str], list[str], Candidates | None]]:
        """Each query's question and image entities, and its scored paths if it has any."""
        for part in chunks(queries, QUERIES_PER_SEARCH):
            marks = self._marks  # `use` may be called before this part has been read to its end
            texts = [query.question for query in part]
            questions = self.linker.link_questions(texts, verbatim=bool(self.graph.info.files))
            linked = self.linker.link_labels([query.labels for query in part])
            entities = [q.entities or ImageEntities(x) for q, x in zip(part, linked, strict=True)]
            images = [list(dict.fromkeys(chain(*each))) for each in entities]
            keywords = [
                " ".join(name for name in names if "_" not in name and name not in FRAMING_WORDS)
                for names in questions
            ]
            with self._model.relevance(texts, keywords) as relevances:
                around = self._neighbourhoods.of(set(chain(*questions)), set(chain(*images)))
                for question, image, (trusted, _), relevance in zip(
                    questions, images, entities, relevances, strict=True
                ):
                    asked, seen = ([around[name] for name in names] for names in (question, image))
                    found = Candidates(asked, seen, trusted, relevance, marks) if image else None
                    yield question, image, found

    @cached_property
    def linker(self) -> EntityLinker:
        # spaCy takes seconds to import, and cached paths do not need it.
        from retrieval.entities import EntityLinker

        return EntityLinker(lambda names: self._neighbourhoods.known(names))

    @cached_property
    def _model(self) -> RelevanceModel:
        return RelevanceModel(self.text)

    @cached_property
    def _neighbourhoods(self) -> Neighbourhoods:
        return Neighbourhoods(self.graph, self._model)
