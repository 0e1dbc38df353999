"""A picture's detections as regions: a label, and numbers that say where and how sure."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ingest.detections import DetectedObject, Picture

DESCRIPTOR_WIDTH = 13
_OBJECT, _SCENE, _CAPTION = range(3)
_UNSCORED = {_OBJECT: 0.75, _SCENE: 0.25, _CAPTION: 0.25}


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
    seen = picture.detections
    items = [(_OBJECT, each) for each in seen.objects]
    items += [(_SCENE, each) for each in seen.scored_scenes()]
    items += [(_CAPTION, DetectedObject(label=text)) for text in seen.captions]
    labels = [item.label.lower().replace("_", " ").replace("/", " ") for _, item in items]
    confidences = [_UNSCORED[kind] if item.score is None else item.score for kind, item in items]
    by_confidence = sorted(range(len(items)), key=lambda i: (-confidences[i], labels[i]))
    first = {labels[i]: i for i in reversed(by_confidence)}
    kept = set(sorted(by_confidence, key=lambda i: first[labels[i]] != i)[:limit])
    chosen = [i for i in by_confidence if i in kept]

    sightings = Counter(
        label for label, sure in zip(labels, confidences, strict=True) if sure > 0.5
    )
    boxes = [each.box for each in seen.objects if each.box]
    # Without the picture's size, its boxes together stand for it.
    width = seen.width or max((box[2] for box in boxes), default=0) or 1
    height = seen.height or max((box[3] for box in boxes), default=0) or 1
    descriptors_NG = np.zeros((len(chosen), DESCRIPTOR_WIDTH + features), np.float16)
    for row, i in zip(descriptors_NG, chosen, strict=True):
        kind, item = items[i]
        corners = zip(item.box or (0, 0, 0, 0), (width, height) * 2, strict=True)
        x1, y1, x2, y2 = (min(max(value / side, 0), 1) for value, side in corners)
        row[kind] = 1
        row[3:DESCRIPTOR_WIDTH] = (
            *(confidences[i], item.score is not None, item.box is not None),
            *(x1, y1, x2, y2, math.sqrt(abs((x2 - x1) * (y2 - y1)))),
            *(math.log1p(sightings[labels[i]]), first[labels[i]] == i),
        )
        if features and picture.features and kind == _OBJECT:
            row[DESCRIPTOR_WIDTH:] = np.frombuffer(
                picture.features, np.float16, features, 2 * features * i
            )
    return Regions([labels[i] for i in chosen], descriptors_NG)
