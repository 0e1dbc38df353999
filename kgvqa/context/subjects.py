"""A picture's labels as the graph's concepts. Each label is linked here, and nowhere later."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from ingest.detections import CONFIDENT_OBJECT, Detections
from kg.paths import spoken
from kgvqa.context.items import CAPTION, OBJECT, SCENE, Item, items_of
from kgvqa.context.samples import Subjects
from retrieval.evidence import Appearance
from retrieval.retriever import ImageEntities

if TYPE_CHECKING:
    from retrieval.entities import EntityLinker

MAX_SEEN = 32
_FAINTEST = 0.1


def link_subjects(
    pictures: Sequence[Detections], other_labels: Iterable[str], linker: EntityLinker
) -> tuple[list[Subjects], dict[str, list[str]]]:
    """Each picture's subjects, and the concepts of each of `other_labels`."""
    items = list(map(items_of, pictures))
    names = linker.names({item.label for item in chain(*items) if item.kind != CAPTION})
    mentions = [list(_mentions(each, names, linker)) for each in items]
    appearances = list(map(_surest, mentions))
    labels = list(dict.fromkeys(chain(other_labels, *appearances)))
    concepts = dict(zip(labels, linker.link_labels([[label] for label in labels]), strict=True))
    subjects = []
    for detections, named, seen in zip(pictures, mentions, appearances, strict=True):
        confident = {name for label in detections.confident_labels() for name in names[label]}
        sure, doubtful = list[str](), list[str]()
        for label, appearance in list(seen.items()):
            (sure if label in confident else doubtful).extend(concepts[label])
            for name in map(spoken, concepts[label]):
                seen[name] = appearance.joined(seen.get(name, appearance))
        captions = defaultdict(list)
        for name, item in named:
            if item.kind == CAPTION:
                captions[name].append(item.label)
        subjects.append(Subjects(ImageEntities(sure, doubtful), seen, captions))
    return subjects, concepts


def _mentions(
    items: Sequence[Item], names: Mapping[str, list[str]], linker: EntityLinker
) -> Iterator[tuple[str, Item]]:
    for item in items:
        if item.kind == CAPTION:
            yield from ((word.lemma, item) for word in linker.content_words(item.label))
        elif item.kind == SCENE or item.confidence >= _FAINTEST:
            yield from ((name, item) for name in names[item.label])


def _surest(named: Sequence[tuple[str, Item]]) -> dict[str, Appearance]:
    """The surest things in a picture, each once. Confident labels are never left out."""
    counts = Counter(name for name, item in named if item.confidence > 0.5 or item.kind == CAPTION)
    seen: dict[str, Appearance] = {}
    for name, item in named:
        is_object, is_scene, in_caption = (float(item.kind == k) for k in (OBJECT, SCENE, CAPTION))
        appearance = Appearance(
            item.confidence, is_object, is_scene, in_caption, math.log1p(counts[name]), item.size
        )
        seen[name] = appearance.joined(seen.get(name, appearance))
    surest = sorted(seen, key=lambda name: (-seen[name].confidence, -counts[name], name))
    return {
        name: seen[name]
        for rank, name in enumerate(surest)
        if rank < MAX_SEEN or seen[name].confidence >= CONFIDENT_OBJECT
    }
