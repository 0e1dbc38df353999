"""Questions and labels in, ranked paths out."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from kg import search
from kg.paths import Edge, GraphPath
from kg.store import Graph
from retrieval.cache import Cache, chunks, digest
from retrieval.neighbourhoods import Neighbourhoods
from retrieval.ranking import FRAMING_WORDS, Candidates
from retrieval.relevance import RelevanceModel
from retrieval.text import TextEncoder

if TYPE_CHECKING:
    from retrieval.entities import EntityLinker

VERSION = 1
"""Part of every cache key. Raise it with any change to linking or ranking."""

QUERIES_PER_SEARCH = 2048


class Query(NamedTuple):
    question: str
    labels: tuple[str, ...]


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
            GraphPath(tuple(concepts), tuple(map(Edge._make, edges)), score)
            for concepts, edges, score in rows
        ]
        return cls(question_entities, image_entities, paths)


class Retriever:
    def __init__(self, graph: Graph, text: TextEncoder) -> None:
        self.graph = graph
        self.text = text

    @property
    def identity(self) -> str:
        return digest(VERSION, self.graph.info.version, self.text.identity)

    def top_paths(self, queries: Sequence[Query], count: int) -> Iterator[Retrieved]:
        for question, image, candidates in self.candidates(queries):
            yield Retrieved(question, image, candidates.best(count) if candidates else [])

    def cached_top_paths(
        self, queries: Sequence[Query], count: int, cache: Cache
    ) -> list[Retrieved]:
        identity = self.identity
        stored = cache.fill(
            queries,
            lambda query: digest(identity, count, query),
            lambda missing: (json.dumps(each).encode() for each in self.top_paths(missing, count)),
            chunk=QUERIES_PER_SEARCH,
            description="Finding paths",
        )
        return [Retrieved.from_cache(each) for each in stored]

    def all_paths(self, queries: Sequence[Query]) -> Iterator[Retrieved]:
        """The literal two-hop search, uncut and sorted by score."""
        for question, image, candidates in self.candidates(queries):
            paths = []
            if candidates and question:
                scores = {path.concepts: path.score for path in candidates.walks()}
                for concepts, edges in search.walks(self.graph, question, image):
                    paths.append(GraphPath(concepts, edges, scores[concepts]))
            paths.sort(key=lambda path: (-path.score, len(path.concepts), path.concepts))
            yield Retrieved(question, image, paths)

    def candidates(
        self, queries: Sequence[Query]
    ) -> Iterator[tuple[list[str], list[str], Candidates | None]]:
        """Each query's question and image entities, and its scored paths if it has any."""
        for part in chunks(queries, QUERIES_PER_SEARCH):
            texts = [query.question for query in part]
            questions = self._linker.link_questions(texts)
            images = self._linker.link_labels([query.labels for query in part])
            around = self._neighbourhoods.of(set(chain(*questions, *images)))
            keywords = [
                " ".join(name for name in names if "_" not in name and name not in FRAMING_WORDS)
                for names in questions
            ]
            relevances = self._model.relevance(texts, keywords)
            for question, image, relevance in zip(questions, images, relevances, strict=True):
                asked, seen = ([around[name] for name in names] for names in (question, image))
                yield question, image, Candidates(asked, seen, relevance) if image else None

    @cached_property
    def _linker(self) -> "EntityLinker":
        # spaCy takes seconds to import, and cached paths do not need it.
        from retrieval.entities import EntityLinker

        return EntityLinker(partial(search.known_concepts, self.graph))

    @cached_property
    def _model(self) -> RelevanceModel:
        return RelevanceModel(self.text)

    @cached_property
    def _neighbourhoods(self) -> Neighbourhoods:
        return Neighbourhoods(self.graph, self._model)
