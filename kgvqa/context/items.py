"""A picture's objects, scenes and captions, as one list."""

import math
from typing import NamedTuple

from ingest.detections import DetectedObject, Detections

OBJECT, SCENE, CAPTION = range(3)
_UNSCORED = {OBJECT: 0.75, SCENE: 0.25, CAPTION: 0.25}


class Item(NamedTuple):
    kind: int
    label: str
    confidence: float
    is_scored: bool
    box: tuple[float, ...] | None
    """In shares of the picture's sides."""

    @property
    def size(self) -> float:
        x1, y1, x2, y2 = self.box or (0, 0, 0, 0)
        return math.sqrt(abs((x2 - x1) * (y2 - y1)))


def items_of(seen: Detections) -> list[Item]:
    """The objects, then the scenes, then the captions, of which an object's attributes are one."""
    found = [(OBJECT, each) for each in seen.objects]
    found += [(SCENE, each) for each in seen.scored_scenes()]
    found += [(CAPTION, DetectedObject(label=text)) for text in seen.captions]
    found += [(CAPTION, DetectedObject(label=_described(o))) for o in seen.objects if o.attributes]
    return [
        Item(
            kind,
            each.label,
            _UNSCORED[kind] if each.score is None else each.score,
            each.score is not None,
            seen.shares(each.box) if each.box else None,
        )
        for kind, each in found
    ]


def with_described_labels(seen: Detections) -> Detections:
    """Each object's attributes become part of its label, so they keep its box."""
    objects = [DetectedObject(label=_described(o), score=o.score, box=o.box) for o in seen.objects]
    return seen.model_copy(update={"objects": objects})


def _described(each: DetectedObject) -> str:
    return " ".join([*each.attributes, each.label])[:1000]
