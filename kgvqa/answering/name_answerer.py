"""Answers to "What is this?", from the user's example photos or else from what is seen."""

from collections import defaultdict
from collections.abc import Sequence
from math import prod

from kg.paths import Edge, GraphPath, concept_name
from kg.relations import OTHER
from kgvqa.answering.answer import Answer, Guess
from kgvqa.answering.pipeline import Answerer, Prediction, not_seen, subject_of
from kgvqa.context.focus import Focus
from kgvqa.context.samples import Context, Sample, Seen
from kgvqa.vision.boxes import centre
from kgvqa.vision.recognition import Recognised
from kgvqa.vision.things import SeenThing, as_object

_FAINTEST = 0.005
# A detector is sure of the nearest of its classes, even for a thing that is none of them.
_DETECTOR_RIGHT = 0.9


class NameAnswerer(Answerer):
    """`defers` leaves a name that the user's facts lack to a vision-language model.

    It is only for a workspace without examples.
    """

    def __init__(self, defers: bool = False) -> None:
        self._defers = defers

    def takes(self, sample: Sample, so_far: Answer | None) -> bool:
        if not (sample.focus and sample.focus.identifies):
            return False
        things = [sample.focus.subject] if sample.focus.subject else sample.focus.things
        is_users = any(each.is_in_facts for each in things)
        return not self._defers or is_users or sample.only_facts or bool(sample.focus.missing)

    def find_subjects(self, samples: Sequence[Sample]) -> list[Context]:
        return [Context(sample, _objects(sample)) for sample in samples]

    def propose(self, contexts: Sequence[Context]) -> list[Context]:
        return list(contexts)

    def score(self, contexts: Sequence[Context]) -> list[Prediction]:
        return [
            _prediction(sample, sample.focus)._replace(is_final=True, knows_the_doubt=True)
            for each in contexts
            if (sample := each.sample).focus
        ]


def _objects(sample: Sample) -> list[Seen]:
    things, photo = sample.focus.things if sample.focus else (), sample.picture.detections
    return [Seen.of(as_object(each, photo), [concept_name(each.name)]) for each in things]


def _prediction(sample: Sample, focus: Focus) -> Prediction:
    if focus.missing:
        return not_seen(focus.missing)
    thing = focus.subject
    if thing is None and (several := [x.recognised for x in focus.things if x.recognised]):
        several.sort(key=lambda each: centre(each.box))
        names = [each.name for each in several]
        guess = Guess("; ".join(names), prod(each.probability for each in several))
        return Prediction([guess], [(example_path(each), 1) for each in several], values=names)
    if thing is None or not thing.name:
        return Prediction([], reason="I cannot make out what that is.")
    if own := thing.recognised:
        guesses = [Guess(name, p * focus.sureness) for name, p in own.names]
        if focus.suggested:
            guesses = _confirmed(focus.suggested, guesses)
        guesses[1:] = [each for each in guesses[1:] if each.confidence >= _FAINTEST]
        return Prediction(guesses, [(example_path(own), 1)], subject=subject_of(thing, sample))
    if sample.only_facts and not thing.is_in_facts:
        return Prediction([], reason="It is not like any of your things.")
    return Prediction([detected_name(thing, focus)])


def _confirmed(name: str, guesses: Sequence[Guess]) -> list[Guess]:
    """Yes and no, with the one first that the likeliest name gives."""
    chances = defaultdict[str, float](float)
    for each in guesses:
        chances["yes" if concept_name(each.answer) == concept_name(name) else "no"] += (
            each.confidence
        )
    return [Guess(*each) for each in chances.items()]


def detected_name(thing: SeenThing, focus: Focus) -> Guess:
    return Guess(thing.name, _DETECTOR_RIGHT * thing.score * focus.sureness)


def example_path(own: Recognised) -> GraphPath:
    """The nearest example, cited as a fact is."""
    thing = concept_name(own.name)
    edge = Edge(
        "this", OTHER, thing, 1, "looks like", own.example, head_text="This", tail_text=own.name
    )
    return GraphPath(("this", thing), (edge,), round(own.probability, 4))
