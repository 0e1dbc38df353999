"""A picture's detections as regions: a label, and numbers that say where and how sure."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ingest.detections import DetectedObject, Detections, Picture

DESCRIPTOR_WIDTH = 13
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
    """The objects, then the scenes, then the captions."""
    found = [(OBJECT, each) for each in seen.objects]
    found += [(SCENE, each) for each in seen.scored_scenes()]
    found += [(CAPTION, DetectedObject(label=text)) for text in seen.captions]
    boxes = [each.box for each in seen.objects if each.box]
    # Without the picture's size, its boxes together stand for it.
    width = seen.width or max((box[2] for box in boxes), default=0) or 1
    height = seen.height or max((box[3] for box in boxes), default=0) or 1

    def shares(box: tuple[float, ...]) -> tuple[float, ...]:
        corners = zip(box, (width, height) * 2, strict=True)
        return tuple(min(max(value / side, 0), 1) for value, side in corners)

    return [
        Item(
            kind,
            each.label,
            _UNSCORED[kind] if each.score is None else each.score,
            each.score is not None,
            shares(each.box) if each.box else None,
        )
        for kind, each in found
    ]


class Regions(NamedTuple):
    labels: list[str]
    descriptors_NG: NDArray[np.float16]


def feature_width(picture: Picture) -> int:
    count = len(picture.detections.objects)
    return len(picture.features) // (2 * count) if picture.features else 0


def regions_of(picture: Picture, limit: int, features: int) -> Regions:
    """At most `limit` regions, by confidence. Repeats of a label are the first to be left out.

    `features` is the width of the detector's features, or 0 to go without them.
    """
    items = items_of(picture.detections)
    labels = [item.label.lower().replace("_", " ").replace("/", " ") for item in items]
    confidences = [item.confidence for item in items]
    by_confidence = sorted(range(len(items)), key=lambda i: (-confidences[i], labels[i]))
    first = {labels[i]: i for i in reversed(by_confidence)}
    kept = set(sorted(by_confidence, key=lambda i: first[labels[i]] != i)[:limit])
    chosen = [i for i in by_confidence if i in kept]

    sightings = Counter(
        label for label, sure in zip(labels, confidences, strict=True) if sure > 0.5
    )
    descriptors_NG = np.zeros((len(chosen), DESCRIPTOR_WIDTH + features), np.float16)
    for row, i in zip(descriptors_NG, chosen, strict=True):
        item = items[i]
        row[item.kind] = 1
        row[3:DESCRIPTOR_WIDTH] = (
            *(item.confidence, item.is_scored, item.box is not None),
            *(item.box or (0, 0, 0, 0)),
            item.size,
            *(math.log1p(sightings[labels[i]]), first[labels[i]] == i),
        )
        if features and picture.features and item.kind == OBJECT:
            row[DESCRIPTOR_WIDTH:] = np.frombuffer(
                picture.features, np.float16, features, 2 * features * i
            )
    return Regions([labels[i] for i in chosen], descriptors_NG)
