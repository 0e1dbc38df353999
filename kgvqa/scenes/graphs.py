"""A picture as nodes and links, each a distribution over concepts."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ingest.detections import MAX_DETECTIONS, MIN_DETECTED, DetectedObject, Detections, SceneGraph
from kg.paths import spoken
from kgvqa.scenes.ontology import HORIZONTAL, OBJECT, VERTICAL, property_of

_SHARPNESS, _MIDDLE_WIDTH, _FAINTEST = 16, 0.12, 0.05


class Term(NamedTuple):
    text: str
    property: int
    share: float = 1


class Node(NamedTuple):
    seen: DetectedObject
    terms: list[Term]
    box: tuple[float, ...] | None
    """In shares of the picture's sides."""


class Link(NamedTuple):
    source: int
    target: int
    relations: Sequence[tuple[str, float]]
    """The likeliest first."""


class Scene(NamedTuple):
    nodes: list[Node]
    links: list[Link]


def node_of(seen: DetectedObject, picture: Detections, terms: list[Term]) -> Node:
    """Its place in the picture is two more attributes."""
    box = picture.shares(seen.box) if seen.box else None
    return Node(seen, [*terms, *(t for t in _places(box) if t.share > _FAINTEST)], box)


def _places(box: tuple[float, ...] | None) -> Iterator[Term]:
    if box:
        across, down = (box[0] + box[2] - 1) / 2, (box[1] + box[3] - 1) / 2
        right, bottom = (1 / (1 + math.exp(-_SHARPNESS * each)) for each in (across, down))
        middle = math.exp(-((across / _MIDDLE_WIDTH) ** 2)) / 2
        yield Term("left", HORIZONTAL, (1 - middle) * (1 - right))
        yield Term("right", HORIZONTAL, (1 - middle) * right)
        yield Term("middle", HORIZONTAL, middle)
        yield from (Term("top", VERTICAL, 1 - bottom), Term("bottom", VERTICAL, bottom))


def labelled_scene(picture: Detections) -> Scene:
    """Each label is taken as certain. Only a scene graph has links."""
    objects, links = picture.objects, []
    if isinstance(picture, SceneGraph):
        links = [Link(source, target, [(name, 1)]) for source, name, target in picture.relations]
    else:
        found = (o for o in (*objects, *picture.scored_scenes()) if _score(o) >= MIN_DETECTED)
        objects = sorted(found, key=_score, reverse=True)[:MAX_DETECTIONS]
    nodes = []
    for each in objects:
        attributes = dict.fromkeys(spoken(text.lower()) for text in each.attributes)
        terms = [Term(text, property_of(text)) for text in attributes]
        nodes.append(node_of(each, picture, [Term(spoken(each.label.lower()), OBJECT), *terms]))
    return Scene(nodes, links)


def _score(seen: DetectedObject) -> float:
    return 1 if seen.score is None else seen.score
