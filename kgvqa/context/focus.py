"""Which thing in a photo a question is about."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ingest.detections import Box, Picture
from ingest.photos import Photo, crops_of
from kg.paths import concept_name
from kgvqa.context.references import (
    POSITIONS,
    Identification,
    Reference,
    any_such,
    bare_position,
    identification,
    is_about_several,
    offered_names,
    pointed,
    references,
    searches,
)
from kgvqa.vision.boxes import WHOLE, area, centre, intersection, overlap
from kgvqa.vision.classes import BACKDROPS, KINDS, OTHER_KINDS
from kgvqa.vision.colours import colour_share
from kgvqa.vision.pipeline import ImagePipeline
from kgvqa.vision.tagger import Tagger
from kgvqa.vision.things import SeenThing, confident
from retrieval.lemmas import lemma
from retrieval.queries.grammar import Syntax, parse
from retrieval.queries.words import AUXILIARIES, content_words

_LIKE, _UNLIKE = 4.5, 2.0
_SAME_REGION = 0.25
_SURELY_OWN = 0.1
_LEAST_COLOUR = 0.12
_POSITION_SCALE = 0.04


class Focus(NamedTuple):
    things: Sequence[SeenThing]
    """All that is seen."""
    question: str
    """With "this" in place of the words that picked the subject out."""
    subject: SeenThing | None = None
    """Without one, the question is about any of the things."""
    sureness: float = 1.0
    """That it is this one, and not another in the photo."""
    identifies: Identification | None = None
    missing: str | None = None
    """What the question names that is not there."""
    implied: SeenThing | None = None
    """Without a subject: the user's thing that "What's the price?" would be about."""
    suggested: str = ""
    """The name that "Is this a lime?" asks to confirm."""


def is_only_about_this(question: str, detectable: Collection[str]) -> bool:
    """It points at one thing, and has no word for which a detector's objects might matter."""
    syntax = parse(question)
    options, asked = _options(syntax), identification(" ".join(syntax.words))
    nouns = {*KINDS, *(word for each in detectable for word in _words(each)[-1:])}
    return (
        bool(asked or any(each.points for each in options))
        and not _finds_all(syntax, options, asked)
        and nouns.isdisjoint(word for each in options for word in each.words)
    )


def focus_of(
    question: str, photo: Photo, picture: Picture, box: Box | None, images: ImagePipeline
) -> Focus:
    """`box` is in shares of the photo's sides, and sets the subject."""
    focus = _focus_of(syntax := parse(question), question, photo, picture, box, images)
    names, subject = offered_names(syntax), focus.subject
    if names and subject and _examples_can_tell(subject, names, images.recogniser().concepts):
        suggested = names[0] if len(names) == 1 else ""
        return focus._replace(identifies=Identification("", wants_all=False), suggested=suggested)
    return focus


def _examples_can_tell(thing: SeenThing, names: Sequence[str], known: Collection[str]) -> bool:
    """Whether it is one of those. They would wrongly say that oat milk is not milk."""
    others = (name for name in names if concept_name(name) != concept_name(thing.name))
    return (
        bool(thing.recognised and thing.recognised.is_own >= _SURELY_OWN)
        and all(concept_name(name) in known for name in names)
        and not any(_is_called(thing, _words(name)) for name in others)
    )


def _focus_of(
    syntax: Syntax,
    question: str,
    photo: Photo,
    picture: Picture,
    box: Box | None,
    images: ImagePipeline,
) -> Focus:
    options, asked = _options(syntax), identification(" ".join(syntax.words))
    things = images.things(photo, picture, _finds_all(syntax, options, asked) and not box)
    focus, tagger = Focus(things, question, identifies=asked), images.tagger()
    if box:
        subject = images.thing_at(photo, box, things)
        spoken = next((x for x in options if x.is_described or _is_called(subject, x.words)), None)
        return _on(subject, 1, focus._replace(things=[subject, *things]), syntax, spoken)
    if (searches(syntax) and not asked) or not things:
        return focus
    if not asked and (noun := next(filter(tagger.knows, any_such(syntax)), None)):
        general = SeenThing(noun, 1, None, 0, things[0].likeness, noun)
        return focus._replace(subject=general)
    if _is_plural(syntax, asked) and len(own := _own_things(things)) > 1:
        return focus._replace(identifies=asked if asked and _fits(own[0], asked) else None)
    if asked and not options:
        options = [Reference(range(0), [], None, [], True)]
    return _resolved(focus, options, syntax, photo, tagger)


def _options(syntax: Syntax) -> list[Reference]:
    return [*filter(None, [bare_position(syntax)]), *references(syntax)]


def _is_plural(syntax: Syntax, asked: Identification | None) -> bool:
    return is_about_several(syntax) or bool(asked and asked.wants_all)


def _finds_all(syntax: Syntax, options: Sequence[Reference], asked: Identification | None) -> bool:
    return searches(syntax) or _is_plural(syntax, asked) or any(x.is_described for x in options)


def _resolved(
    focus: Focus, options: Sequence[Reference], syntax: Syntax, photo: Photo, tagger: Tagger
) -> Focus:
    """By the first of the ways to take the question's words that fits something."""
    things = focus.things
    for reference in options:
        fitting = [each for each in things if _is_called(each, reference.words)]
        fitting += [
            own
            for own in _own_things(things)
            if own not in fitting and any(_is_seen_as(own, x, reference.points) for x in fitting)
        ]
        if reference.is_described:
            fitting = _distinct_objects(fitting)
            if weights := _described(fitting, reference, photo):
                return _on(*_likeliest(fitting, weights), focus, syntax, reference)
        elif fitting:
            subject, sureness = _main(fitting)
            if not focus.identifies and _has_another_answer(syntax, reference, subject):
                return focus
            return _on(subject, sureness, focus, syntax, reference)
        # "This gadget" is the user's thing, whatever the photo makes of that word.
        is_own = reference.points and not reference.is_described and _own_things(things)
        if not is_own and _is_missing(syntax, reference, things, tagger):
            words = syntax.typed[reference.span.start : reference.span.stop]
            focus = focus._replace(missing=" ".join(words))
            if not reference.words:  # no table can say which is "the red one"
                return focus._replace(identifies=Identification("", wants_all=False))
            if reference.points or reference.is_described:
                break
    own = [each for each in confident(things) if each.recognised or each.is_in_facts]
    if focus.missing or not own or syntax.degree or syntax.may_count or syntax.has("which"):
        return focus
    implied, sureness = _main(own)
    return focus._replace(implied=implied, sureness=sureness)


def _on(
    subject: SeenThing, sureness: float, focus: Focus, syntax: Syntax, reference: Reference | None
) -> Focus:
    # A full name needs no photo, and "this carton" may say more to the tables than "this".
    is_kept = reference is None or (
        not reference.is_described and (reference.points or reference.words == _words(subject.name))
    )
    plain = pointed(syntax, reference) if reference else focus.question
    asked = focus.identifies or identification(" ".join(parse(plain).words))
    if asked and not _fits(subject, asked) and is_kept and not subject.recognised:
        return focus._replace(identifies=None)  # "What sport is this?" is about the whole scene
    asked = asked if asked and _fits(subject, asked) else None
    return Focus(focus.things, focus.question if is_kept else plain, subject, sureness, asked)


def _fits(thing: SeenThing, asked: Identification) -> bool:
    """ "Which fruit is this?" asks for its name, and "Which brand is this?" does not."""
    return not asked.noun or bool(thing.recognised and _is_called(thing, [asked.noun]))


def _words(name: str) -> list[str]:
    return list(map(lemma, content_words(name)))


def _is_called(thing: SeenThing, words: Sequence[str]) -> bool:
    if not words:
        return True
    *modifiers, noun = words
    name, kind = _words(thing.name), _words(thing.kind)
    if not set(modifiers) <= {*name, *kind}:
        return False
    if noun in name[-1:] + kind[-1:] or thing.name in KINDS.get(noun, ()):
        return True
    # Only the photo can say that an own thing is a fruit. A lemon is much like a lime, though.
    is_general = noun in KINDS or noun in OTHER_KINDS
    return bool(thing.recognised and is_general and thing.likeness(noun) > _LIKE)


def _is_seen_as(own: SeenThing, general: SeenThing, is_pointed_at: bool) -> bool:
    """ "The bottle" is the user's product that the detector takes for one."""
    if general.box is None or own.box is None:
        return is_pointed_at
    is_inside = 2 * intersection(own.box, general.box) > area(general.box)
    return is_inside and (is_pointed_at or overlap(own.box, general.box) > _SAME_REGION)


def _own_things(things: Sequence[SeenThing]) -> list[SeenThing]:
    return [each for each in things if each.recognised]


def _main(things: Sequence[SeenThing]) -> tuple[SeenThing, float]:
    """One of the user's own, if there is any."""
    chosen = _own_things(things) or things
    return _likeliest(chosen, softmax([each.salience for each in chosen]).tolist())


def _likeliest(things: Sequence[SeenThing], weights: Sequence[float]) -> tuple[SeenThing, float]:
    """Its rivals are boxes of other names. A tag is mostly another word for the same thing."""
    best = things[int(np.argmax(weights))]
    pairs = list(zip(things, weights, strict=True))
    rivals = sum(weight for each, weight in pairs if each.box and each.name != best.name)
    return best, 1 - rivals / sum(weights)


def _distinct_objects(things: Sequence[SeenThing]) -> list[SeenThing]:
    """Those that one would tell apart by place or colour. A tag stands for the whole photo."""
    boxed = [each for each in confident(things) if each.box]
    if len(own := _own_things(boxed)) > 1:
        return own
    portable = [each for each in boxed if each.name not in (*BACKDROPS, "person")]
    return portable or boxed or ([_main(things)[0]] if things else [])


def _described(things: Sequence[SeenThing], reference: Reference, photo: Photo) -> list[float]:
    """Each thing's weight, or none if nothing fits."""
    boxes = [each.box or WHOLE for each in things]
    weights = np.array([area(box) * each.score for box, each in zip(boxes, things, strict=True)])
    for axis, place in (POSITIONS[word] for word in reference.positions):
        gaps = np.array([abs(centre(box)[axis] - place) for box in boxes])
        weights *= np.exp(-gaps / _POSITION_SCALE)
    if reference.colour and things:
        shares = np.array([colour_share(x, reference.colour) for x in crops_of(photo, boxes)])
        # "The orange juice" may be so by its name alone.
        is_named = [reference.colour in _words(each.name) for each in things]
        shares = np.maximum(shares, 0.5 * np.array(is_named))
        weights *= shares**3 * (shares >= _LEAST_COLOUR)
    return weights.tolist() if weights.any() else []


def _has_another_answer(syntax: Syntax, reference: Reference, thing: SeenThing) -> bool:
    """As "What is the cat sitting on?" and "What does this child play?" have, in what is around."""
    if thing.name == "person" and (reference.words or is_about_several(syntax)):
        return True
    after = syntax.word(reference.span.stop)
    return bool(reference.words) and (
        after.endswith("ing") or after in ("next", "near", "wear", "hold")
    )


def _is_missing(
    syntax: Syntax, reference: Reference, things: Sequence[SeenThing], tagger: Tagger
) -> bool:
    """Only what would have been seen: not the weather, or a price."""
    noun = " ".join(reference.words)
    if not noun:
        return bool(reference.colour)
    if not (noun in KINDS or noun in tagger.extractor.detector_classes()):
        is_a_topic = (
            syntax.word(reference.span.stop) in ("", "?", "like")
            and syntax.word(reference.span.start - 1) in AUXILIARIES
        )
        if is_a_topic or syntax.pointer is not None or not tagger.knows(noun):
            return False
    return max(each.likeness(noun) for each in things) < _UNLIKE
