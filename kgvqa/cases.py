"""Questions and detections to cases: what is asked, what is seen, and the paths between them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from ingest.detections import CONFIDENT_OBJECT, Detections
from kg.paths import spoken
from kgvqa.regions import CAPTION, OBJECT, SCENE, Item, items_of
from retrieval.cache import Cache
from retrieval.evidence import Case, Sighting
from retrieval.own_cues import own_facts
from retrieval.ranking import FRAMING_WORDS
from retrieval.retriever import Query, Retrieved, Retriever
from supervqa.settings import ALL_PATHS

if TYPE_CHECKING:
    from retrieval.entities import EntityLinker, Word

MAX_SEEN = 32
TOP_PATHS = 24

_FAINTEST = 0.1
_STEM_LETTERS = 5
_NOT_A_TOPIC = FRAMING_WORDS | {"capable", "describe", "likely", "property", "visible"}


class _Look(NamedTuple):
    """What is known of a picture, whatever is asked."""

    sure: tuple[str, ...]
    doubtful: tuple[str, ...]
    seen: dict[str, Sighting]
    captions: dict[str, list[str]]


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
        pictures = {id(detections): detections for _, detections in asked}
        looks = dict(zip(pictures, self._looks(list(pictures.values())), strict=True))
        seen = [looks[id(detections)] for _, detections in asked]
        questions = [question for question, _ in asked]
        queries = [
            Query(question, look.sure, TOP_PATHS, look.doubtful)
            for question, look in zip(questions, seen, strict=True)
        ]
        return [
            (self._case(question, look, found), found)
            for question, look, found in zip(questions, seen, self.retrieve(queries), strict=True)
        ]

    def concepts(self, labels: Sequence[str]) -> dict[str, list[str]]:
        return dict(zip(labels, self._linker.link_labels([[x] for x in labels]), strict=True))

    def _looks(self, pictures: Sequence[Detections]) -> Iterator[_Look]:
        items = list(map(items_of, pictures))
        names = self._linker.names({x.label for x in chain(*items) if x.kind != CAPTION})
        named = [list(self._named(each, names)) for each in items]
        sightings = list(map(_surest, named))
        concepts = self.concepts(list(dict.fromkeys(chain(*sightings))))
        for detections, mentions, seen in zip(pictures, named, sightings, strict=True):
            sure = {name for label in detections.confident_labels() for name in names[label]}
            labels = tuple(x for x in seen if x in sure), tuple(x for x in seen if x not in sure)
            for label, sighting in list(seen.items()):
                for name in map(spoken, concepts[label]):
                    seen[name] = sighting.joined(seen.get(name, sighting))
            captions = defaultdict(list)
            for name, item in mentions:
                if item.kind == CAPTION:
                    captions[name].append(item.label)
            yield _Look(*labels, seen, captions)

    def _case(self, question: str, look: _Look, found: Retrieved) -> Case:
        words = self._linker.content_words(question)
        topic = " ".join(word.surface for word in words if _NOT_A_TOPIC.isdisjoint(word))
        spellings = {form for word in words for form in word if form not in _NOT_A_TOPIC}
        phrases = {spoken(entity) for entity in found.question_entities} - _NOT_A_TOPIC
        paths = found.paths[:ALL_PATHS]
        stems = set(chain(*map(_stems, words)))

        def echo(text: str, apart_from: str) -> float:
            others = self._linker.content_words(apart_from)
            own = [word for word in self._linker.content_words(text) if word not in others]
            return sum(not stems.isdisjoint(_stems(word)) for word in own) / max(len(own), 1)

        facts = [
            fact
            for fact in own_facts(paths, echo)
            if look.seen[spoken(paths[fact.number].concepts[-1])].confidence >= CONFIDENT_OBJECT
            or fact.entity_echo
        ]
        named = frozenset(spellings | phrases)
        return Case(question, named, topic or question, look.seen, look.captions, paths, facts)

    def _named(
        self, items: Sequence[Item], names: Mapping[str, list[str]]
    ) -> Iterator[tuple[str, Item]]:
        for item in items:
            if item.kind == CAPTION:
                yield from ((word.lemma, item) for word in self._linker.content_words(item.label))
            elif item.kind == SCENE or item.confidence >= _FAINTEST:
                yield from ((name, item) for name in names[item.label])

    @cached_property
    def _linker(self) -> EntityLinker:
        from retrieval.entities import EntityLinker

        return self._retriever.linker if self._retriever else EntityLinker(lambda names: set())


def _stems(word: Word) -> list[str]:
    """Enough of each form to match "supplier" with "supplied"."""
    return [form[:_STEM_LETTERS] if form.isalpha() else form for form in word]


def _surest(named: Sequence[tuple[str, Item]]) -> dict[str, Sighting]:
    """The surest things in a picture, each once. Confident labels are never left out."""
    counts = Counter(name for name, item in named if item.confidence > 0.5 or item.kind == CAPTION)
    seen: dict[str, Sighting] = {}
    for name, item in named:
        is_object, is_scene, in_caption = (float(item.kind == k) for k in (OBJECT, SCENE, CAPTION))
        sighting = Sighting(
            item.confidence, is_object, is_scene, in_caption, math.log1p(counts[name]), item.size
        )
        seen[name] = sighting.joined(seen.get(name, sighting))
    surest = sorted(seen, key=lambda name: (-seen[name].confidence, -counts[name], name))
    return {
        name: seen[name]
        for rank, name in enumerate(surest)
        if rank < MAX_SEEN or seen[name].confidence >= CONFIDENT_OBJECT
    }
