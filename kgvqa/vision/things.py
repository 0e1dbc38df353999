"""All that is seen in a photo: the user's own things, the detector's objects and the tags."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ingest.detections import CONFIDENT_OBJECT, Box, DetectedObject, Detections, Picture
from kg.paths import concept_name
from kgvqa.vision.boxes import WHOLE, area, centre, intersection, scaled
from kgvqa.vision.recognition import Recognised
from kgvqa.vision.salience import salience
from kgvqa.vision.tagger import Tagger

_OWN_BONUS = 2.0


class SeenThing(NamedTuple):
    name: str
    score: float
    box: Box | None
    """In shares of the photo's sides. A tag has none."""
    salience: float
    """Log odds of being the main thing. Those that are `recognised` have a scale of their own."""
    likeness: Callable[[str], float]
    """Of a word to the photo, or if it is `recognised`, to its part of that."""
    kind: str
    """What the graph may know it as: its name, or the class of one of the user's things."""
    recognised: Recognised | None = None
    kind_score: float = 1
    """If it is recognised: the chance that it is of that `kind`, as its look-alikes may be."""
    is_in_facts: bool = False
    is_unconfirmed: bool = False
    """Its name is that of things with examples, yet it was not recognised as one of them."""


def things_in(
    picture: Picture, tagger: Tagger, own: Sequence[Recognised], classes: Mapping[str, str]
) -> list[SeenThing]:
    """`picture` is tagged. `classes` is by concept."""
    seen, likeness, things = picture.detections, partial(tagger.likeness, picture), []
    for each in own:
        weight = math.sqrt(area(each.box)) * (1.2 - math.dist(centre(each.box), centre(WHOLE)))
        kind = classes.get(concept_name(each.name), each.name)
        odds = 3 * math.log(weight * math.sqrt(each.is_own))
        share = sum(p for name, p in each.names if classes.get(concept_name(name), name) == kind)
        part = Picture(detections=Detections(objects=[]), features=each.features)
        own_likeness = partial(tagger.likeness, part)
        things.append(
            SeenThing(each.name, each.probability, each.box, odds, own_likeness, kind, each, share)
        )
    for found, odds in zip(seen.objects, salience(picture, tagger), strict=True):
        box = scaled(seen.shares(found.box), 1, 1) if found.box else None
        odds += _OWN_BONUS * (is_own := tagger.is_own(found.label))
        things.append(
            SeenThing(
                found.label, found.score or 0, box, odds, likeness, found.label, is_in_facts=is_own
            )
        )
    return things


def confident(things: Sequence[SeenThing]) -> list[SeenThing]:
    """An own thing hides what the detector makes of it, and the tags of the whole photo."""
    own = [each.recognised.box for each in things if each.recognised]
    is_hidden = (
        any(4 * intersection(each.box or WHOLE, box) > area(each.box or WHOLE) for box in own)
        for each in things
    )
    return [
        each
        for each, hidden in zip(things, is_hidden, strict=True)
        if each.recognised or (each.score >= CONFIDENT_OBJECT and not hidden)
    ]


def as_detections(things: Sequence[SeenThing], photo: Detections) -> Detections:
    """With boxes in the pixels of `photo`."""
    return photo.model_copy(update={"objects": [as_object(each, photo) for each in things]})


def as_object(thing: SeenThing, photo: Detections) -> DetectedObject:
    x1, y1, x2, y2 = map(round, scaled(thing.box or WHOLE, photo.width or 1, photo.height or 1))
    box = (x1, y1, x2, y2) if thing.box else None
    return DetectedObject(
        label=thing.name or "unknown", score=min(round(thing.score, 3), 1), box=box
    )
