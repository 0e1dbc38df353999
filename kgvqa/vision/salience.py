"""Which of a photo's objects and tags is its main thing. `benchmarks/fit_salience.py` fits it."""

import json
import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ingest.detections import CONFIDENT_OBJECT, Box, DetectedObject, Picture
from kgvqa.vision.boxes import area, centre, intersection
from kgvqa.vision.classes import BACKDROPS, KINDS
from kgvqa.vision.tagger import Tagger, similarity
from retrieval.encoders.text import Floats

FITTED = Path(__file__).with_suffix(".json")


class SalienceFeatures(NamedTuple):
    log_score: float
    name_likeness: float
    """Of its name to the whole photo."""
    is_tag: float = 0
    is_activity: float = 0
    size: float = 0
    log_size: float = 0
    off_centre: float = 0
    box_likeness: float = 0
    """Of what is in its box to the whole photo."""
    is_person: float = 0
    is_animal: float = 0
    is_backdrop: float = 0
    """It is furniture with something else on it."""


def salience_features(picture: Picture, tagger: Tagger) -> Floats:
    """A row for each object of a tagged picture."""
    seen, rows_RV = picture.detections, picture.feature_rows.astype(np.float32)
    labels = [each.label.lower() for each in seen.objects]
    likeness = similarity(tagger.known_vectors(labels), picture) / 3
    features = []
    for n, each in enumerate(seen.objects):
        own = SalienceFeatures(
            math.log(each.score or 1), likeness[n], not each.box, labels[n].endswith(("ing", "ion"))
        )
        if each.box:
            box = seen.shares(each.box)
            own = own._replace(
                size=3 * math.sqrt(area(box)),
                log_size=math.log(area(box) + 1e-3) / 2,
                off_centre=4 * math.dist(centre(box), (0.5, 0.5)),
                box_likeness=10 * (float(rows_RV[1 + n] @ rows_RV[0]) - 0.9),
                is_person=labels[n] == "person",
                is_animal=labels[n] in KINDS["animal"],
                is_backdrop=labels[n] in BACKDROPS
                and any(_is_on(x, each.box) for x in seen.objects),
            )
        features.append(own)
    return np.array(features, np.float32).reshape(-1, len(SalienceFeatures._fields))


def _is_on(thing: DetectedObject, backdrop: Box) -> bool:
    if not thing.box or thing.label in BACKDROPS or (thing.score or 0) < CONFIDENT_OBJECT:
        return False
    return intersection(thing.box, backdrop) > max(0.8 * area(thing.box), 0.02 * area(backdrop))


def salience(picture: Picture, tagger: Tagger) -> list[float]:
    """Each object's log odds of being the main thing."""
    return list((salience_features(picture, tagger) @ _weights()).tolist())


@cache
def _weights() -> Floats:
    fitted = json.loads(FITTED.read_bytes())
    return np.array([fitted[name] for name in SalienceFeatures._fields], np.float32)
