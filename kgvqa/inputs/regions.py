"""A picture's detections as regions: a label, and numbers that say where and how sure."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ingest.detections import Detections
from kgvqa.context.items import CAPTION, OBJECT, SCENE, items_of


class _Descriptors(NamedTuple):
    is_object: float
    is_scene: float
    is_caption: float
    confidence: float
    is_scored: float
    has_box: float
    x1: float
    y1: float
    x2: float
    y2: float
    size: float
    log_count: float
    is_first: float


REGION_FEATURES = _Descriptors._fields


class LabelledRegions(NamedTuple):
    labels: list[str]
    descriptors_NG: NDArray[np.float16]
    feature_rows: list[int]
    """Each one's row among the picture's features. What has no box has the whole picture's."""


def regions_of(seen: Detections, limit: int) -> LabelledRegions:
    """At most `limit` regions, by confidence. Repeats of a label are the first to be left out."""
    items = items_of(seen)
    labels = [item.label.lower().replace("_", " ").replace("/", " ") for item in items]
    by_confidence = sorted(range(len(items)), key=lambda i: (-items[i].confidence, labels[i]))
    first = {labels[i]: i for i in reversed(by_confidence)}
    kept = set(sorted(by_confidence, key=lambda i: first[labels[i]] != i)[:limit])
    chosen = [i for i in by_confidence if i in kept]
    counts = Counter(x for x, item in zip(labels, items, strict=True) if item.confidence > 0.5)
    descriptors_NG = np.zeros((len(chosen), len(REGION_FEATURES)), np.float16)
    for row, i in zip(descriptors_NG, chosen, strict=True):
        item = items[i]
        x1, y1, x2, y2 = item.box or (0, 0, 0, 0)
        row[:] = _Descriptors(
            is_object=item.kind == OBJECT,
            is_scene=item.kind == SCENE,
            is_caption=item.kind == CAPTION,
            confidence=item.confidence,
            is_scored=item.is_scored,
            has_box=item.box is not None,
            x1=x1,
            y1=y1,
            x2=x2,
            y2=y2,
            size=item.size,
            log_count=math.log1p(counts[labels[i]]),
            is_first=first[labels[i]] == i,
        )
    has_box = np.array([item.box is not None for item in items], np.bool_)
    rows = (has_box.cumsum() * has_box)[chosen]
    return LabelledRegions([labels[i] for i in chosen], descriptors_NG, rows.tolist())
