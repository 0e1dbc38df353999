"""The one way to an answer: find the subjects, propose, score, calibrate, cite."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from kg.paths import GraphPath, concept_name, spoken
from kgvqa.answering.answer import Answer, Gates, Guess, Step, Subject, TableQuery
from kgvqa.context.samples import Context, Sample
from kgvqa.vision.things import SeenThing, as_object
from retrieval.evidence import PATH_FEATURES

RUNNERS_UP = 4
_LEAST_SIMILARITY = 0.3
_SURE_ENOUGH = 0.3
_LEAST_SHARE = 0.05
_RELEVANCE = [PATH_FEATURES.index(name) for name in ("fact_question_similarity", "fact_asked")]


class Prediction(NamedTuple):
    guesses: Sequence[Guess]
    """Best first. A confidence is the score that the answer can be expected to earn."""
    support: Sequence[tuple[GraphPath, float]] = ()
    """What each path adds to the first guess."""
    gates: Gates | None = None
    traversal: list[Step] | None = None
    values: Sequence[str] = ()
    """Those that the first guess joins, if it is a list."""
    subject: Subject | None = None
    query: TableQuery | None = None
    reason: str = "No fact bears on the question."
    """Why there is no guess, should there be none."""
    is_final: bool = False
    """No later answerer may be asked."""
    knows_the_doubt: bool = False
    """The confidences already allow for the doubt about a photo's subject."""
    is_checked: bool = False
    """The answerer has itself weighed all that `calibrate` would."""


class Variant(NamedTuple):
    """The pipeline as an evaluation may want it."""

    without: frozenset[str] = frozenset()
    """Some of `PARTS`."""
    held_out: int | None = None
    """The fold of the photos that the fusion's weights must not have been fitted to."""


PARTS = "vlm", "graph", "run"
WHOLE = Variant()


class Answerer(Protocol):
    """A way of answering. Each stage gives one result for each item, in order."""

    def takes(self, sample: Sample, so_far: Answer | None) -> bool:
        """`so_far` is what the earlier answerers have said, if one was asked."""
        return True

    def find_subjects(self, samples: Sequence[Sample]) -> list[Context]: ...

    def propose(self, contexts: Sequence[Context]) -> list[Context]: ...

    def score(self, contexts: Sequence[Context]) -> list[Prediction]: ...


def answer(
    answerers: Sequence[Answerer], samples: Sequence[Sample], citations: Sequence[int]
) -> list[Answer]:
    """Each answerer is asked what the earlier ones leave open, and prevails if it has an answer.

    `citations` has the most paths to cite for each sample.
    """
    answers: dict[int, Answer] = {}
    unsettled = list(range(len(samples)))
    for answerer in answerers:
        if not (asked := [n for n in unsettled if answerer.takes(samples[n], answers.get(n))]):
            continue
        contexts = answerer.propose(answerer.find_subjects([samples[n] for n in asked]))
        predictions = list(map(calibrate, contexts, answerer.score(contexts), strict=True))
        for n, context, prediction in zip(asked, contexts, predictions, strict=True):
            if prediction.guesses or prediction.is_final or n not in answers:
                answers[n] = cite(context, prediction, citations[n])
        settled = {n for n, each in zip(asked, predictions, strict=True) if each.is_final}
        unsettled = [n for n in unsettled if n not in settled]
    return [answers[n] for n in range(len(samples))]


def calibrate(context: Context, prediction: Prediction) -> Prediction:
    """A guess that nothing speaks for has no confidence, and is withheld."""
    guesses, focus = prediction.guesses, context.sample.focus
    if prediction.is_checked:
        return prediction
    if focus and not prediction.knows_the_doubt:
        if focus.missing:
            return not_seen(focus.missing)
        sureness = focus.sureness * focus.subject.kind_score if focus.subject else 1
        prediction = prediction._replace(guesses=[Guess(x, p * sureness) for x, p in guesses])
    if guesses and not context.has_nothing and _is_grounded(context, guesses[0]):
        return prediction
    return prediction._replace(guesses=(), support=())


def not_seen(words: str) -> Prediction:
    return Prediction([], reason=f'I do not see "{words}" in the photo.', is_final=True)


def _is_grounded(context: Context, best: Guess) -> bool:
    """A thing in the picture always has facts, but they need not bear on the question."""
    findings, evidence = context.findings, context.evidence
    if findings is None or evidence is None or not findings.words:
        return True
    is_relevant = (evidence.path_features_PY[:, _RELEVANCE] >= _LEAST_SIMILARITY).any()
    return bool(is_relevant or best.confidence >= _SURE_ENOUGH)


def cite(context: Context, prediction: Prediction, most_paths: int) -> Answer:
    """With the paths that matter, the weightiest first."""
    support = sorted(prediction.support, key=lambda each: -each[1])[:most_paths]
    guesses = [
        Guess(text, round(confidence, 4))
        for text, confidence in prediction.guesses[: 1 + RUNNERS_UP]
    ]
    paths = [path for path, share in support if share > _LEAST_SHARE * support[0][1]]
    is_own = prediction.query or any(path.edges[-1].file for path in paths)
    source = "facts" if is_own else "conceptnet" if paths else "picture"
    return Answer(
        answer=guesses[0].answer if guesses else None,
        confidence=guesses[0].confidence if guesses else 0.0,
        paths=paths,
        runners_up=guesses[1:],
        question_entities=list(context.retrieved.question_entities),
        image_entities=list(context.retrieved.image_entities),
        objects=list(context.objects),
        gates=prediction.gates,
        traversal=prediction.traversal,
        answers=list(prediction.values) or [guess.answer for guess in guesses[:1]],
        source=source if guesses else None,
        subject=prediction.subject or _subject(context, paths),
        reason=None if guesses else prediction.reason,
        query=prediction.query,
    )


def subject_of(thing: SeenThing, sample: Sample) -> Subject:
    box = as_object(thing, sample.picture.detections).box
    return Subject(thing.name, box, thing.recognised and thing.recognised.example)


def _subject(context: Context, paths: Sequence[GraphPath]) -> Subject | None:
    if (focus := context.sample.focus) and focus.subject and focus.subject.name:
        return subject_of(focus.subject, context.sample)
    if not paths or (focus and focus.identifies):
        return None
    entity = paths[0].concepts[-1]
    for thing in focus.things if focus else ():
        if thing.recognised and concept_name(thing.name) == entity:
            return subject_of(thing, context.sample)
    boxes = (each.box for each in context.objects if entity in each.concepts and each.box)
    return Subject(spoken(entity), next(boxes, None))
