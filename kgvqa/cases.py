"""Questions and detections to cases: what is asked, what is seen, and the paths between them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ingest.detections import CONFIDENT_OBJECT, Detections
from kg.paths import spoken
from kgvqa.regions import CAPTION, OBJECT, SCENE, items_of
from retrieval.cache import Cache
from retrieval.evidence import Case, Sighting
from retrieval.ranking import FRAMING_WORDS
from retrieval.retriever import Query, Retrieved, Retriever

if TYPE_CHECKING:
    from retrieval.entities import EntityLinker

MAX_SEEN = 32
TOP_PATHS = 24
MAX_PATHS = 64

_FAINTEST = 0.1
_NOT_A_TOPIC = FRAMING_WORDS | {"capable", "describe", "likely", "property", "visible"}


class Investigator:
    """Without a retriever, a case has no paths. With a cache, found paths are kept in it."""

    def __init__(self, retriever: Retriever | None, cache: Cache | None = None) -> None:
        self.has_graph = retriever is not None
        self._retriever = retriever
        self._cache = cache

    def retrieve(self, queries: Sequence[Query]) -> list[Retrieved]:
        if self._retriever is None:
            return [Retrieved([], [], []) for _ in queries]
        if self._cache is None:
            return list(self._retriever.top_paths(queries))
        return self._retriever.cached_top_paths(queries, self._cache)

    def cases(self, asked: Sequence[tuple[str, Detections]]) -> list[tuple[Case, Retrieved]]:
        sightings = [self._sightings(detections) for _, detections in asked]
        labels = list({label: None for each in sightings for label in each})
        concepts = dict(zip(labels, self._linker.link_labels([[x] for x in labels]), strict=True))
        queries = []
        for (question, detections), seen in zip(asked, sightings, strict=True):
            sure = {name for x in detections.confident_labels() for name in self._linker.names(x)}
            doubtful = tuple(label for label in seen if label not in sure)
            queries.append(
                Query(question, tuple(x for x in seen if x in sure), TOP_PATHS, doubtful)
            )
            for label, sighting in list(seen.items()):
                for name in map(spoken, concepts[label]):
                    seen[name] = sighting.joined(seen.get(name, sighting))
        return [
            (self._case(query.question, seen, found), found)
            for query, seen, found in zip(queries, sightings, self.retrieve(queries), strict=True)
        ]

    def _case(self, question: str, seen: dict[str, Sighting], found: Retrieved) -> Case:
        words = self._linker.content_words(question)
        topic = " ".join(word.surface for word in words if _NOT_A_TOPIC.isdisjoint(word))
        spellings = {form for word in words for form in word if form not in _NOT_A_TOPIC}
        phrases = {spoken(entity) for entity in found.question_entities} - _NOT_A_TOPIC
        paths = found.paths[:MAX_PATHS]
        return Case(question, frozenset(spellings | phrases), topic or question, seen, paths)

    def _sightings(self, detections: Detections) -> dict[str, Sighting]:
        """The surest things in a picture, each once. Confident labels are never left out."""
        named = list(self._named(detections))
        counts = Counter(name for name, each in named if each.confidence > 0.5 or each.in_caption)
        seen: dict[str, Sighting] = {}
        for name, sighting in named:
            counted = sighting._replace(log_count=math.log1p(counts[name]))
            seen[name] = counted.joined(seen.get(name, counted))
        surest = sorted(seen, key=lambda name: (-seen[name].confidence, -counts[name], name))
        return {
            name: seen[name]
            for rank, name in enumerate(surest)
            if rank < MAX_SEEN or seen[name].confidence >= CONFIDENT_OBJECT
        }

    def _named(self, detections: Detections) -> Iterator[tuple[str, Sighting]]:
        for item in items_of(detections):
            if item.kind == CAPTION:
                names = [word.lemma for word in self._linker.content_words(item.label)]
            elif item.kind == SCENE or item.confidence >= _FAINTEST:
                names = self._linker.names(item.label)
            else:
                continue
            kinds = (float(item.kind == kind) for kind in (OBJECT, SCENE, CAPTION))
            sighting = Sighting(item.confidence, *kinds)._replace(size=item.size)
            yield from ((name, sighting) for name in names)

    @cached_property
    def _linker(self) -> "EntityLinker":
        from retrieval.entities import EntityLinker

        return self._retriever.linker if self._retriever else EntityLinker(lambda names: set())
