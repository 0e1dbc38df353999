"""A picture's detections as regions: a label, and numbers that say where and how sure."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ingest.detections import DetectedObject, Detections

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
    """The objects, then the scenes, then the captions, of which an object's attributes are one."""
    found = [(OBJECT, each) for each in seen.objects]
    found += [(SCENE, each) for each in seen.scored_scenes()]
    found += [(CAPTION, DetectedObject(label=text)) for text in seen.captions]
    described = (" ".join([*o.attributes, o.label]) for o in seen.objects if o.attributes)
    found += [(CAPTION, DetectedObject(label=text[:1000])) for text in described]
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


class Regions(NamedTuple):
    labels: list[str]
    descriptors_NG: NDArray[np.float16]
    feature_rows: list[int]
    """Each one's row among the picture's features. What has no box has the whole picture's."""


def regions_of(seen: Detections, limit: int) -> Regions:
    """At most `limit` regions, by confidence. Repeats of a label are the first to be left out."""
    items = items_of(seen)
    labels = [item.label.lower().replace("_", " ").replace("/", " ") for item in items]
    confidences = [item.confidence for item in items]
    by_confidence = sorted(range(len(items)), key=lambda i: (-confidences[i], labels[i]))
    first = {labels[i]: i for i in reversed(by_confidence)}
    kept = set(sorted(by_confidence, key=lambda i: first[labels[i]] != i)[:limit])
    chosen = [i for i in by_confidence if i in kept]

    sightings = Counter(
        label for label, sure in zip(labels, confidences, strict=True) if sure > 0.5
    )
    descriptors_NG = np.zeros((len(chosen), DESCRIPTOR_WIDTH), np.float16)
    for row, i in zip(descriptors_NG, chosen, strict=True):
        item = items[i]
        row[item.kind] = 1
        row[3:] = (
            *(item.confidence, item.is_scored, item.box is not None),
            *(item.box or (0, 0, 0, 0)),
            item.size,
            *(math.log1p(sightings[labels[i]]), first[labels[i]] == i),
        )
    has_box = np.array([item.box is not None for item in items], np.bool_)
    rows = (has_box.cumsum() * has_box)[chosen]
    return Regions([labels[i] for i in chosen], descriptors_NG, rows.tolist())
