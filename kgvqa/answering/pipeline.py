"""The one way to an answer: find the subjects, propose, score, calibrate, cite."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from kg.paths import GraphPath
from kgvqa.answering.answer import Answer, Gates, Guess, Step
from kgvqa.context.samples import Context, Sample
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


class Answerer(Protocol):
    """A way of answering. Each method gives one result for each item, in order."""

    def find_subjects(self, samples: Sequence[Sample]) -> list[Context]: ...

    def propose(self, contexts: Sequence[Context]) -> list[Context]: ...

    def score(self, contexts: Sequence[Context]) -> list[Prediction]: ...


def answer(answerer: Answerer, samples: Sequence[Sample], citations: Sequence[int]) -> list[Answer]:
    """`citations` has the most paths to cite for each sample."""
    contexts = answerer.propose(answerer.find_subjects(samples))
    predictions = map(calibrate, contexts, answerer.score(contexts), strict=True)
    return list(map(cite, contexts, predictions, citations, strict=True))


def calibrate(context: Context, prediction: Prediction) -> Prediction:
    """A guess that nothing speaks for has no confidence, and is withheld."""
    guesses = prediction.guesses
    if guesses and not context.has_nothing and _is_grounded(context, guesses[0]):
        return prediction
    return prediction._replace(guesses=(), support=())


def _is_grounded(context: Context, best: Guess) -> bool:
    """A thing in the picture always has facts, but they need not bear on the question."""
    findings, evidence = context.findings, context.evidence
    if findings is None or evidence is None or not findings.words:
        return True
    is_relevant = (evidence.path_features_PY[:, _RELEVANCE] >= _LEAST_SIMILARITY).any()
    return bool(is_relevant or evidence.own_fact_match_P2.any() or best.confidence >= _SURE_ENOUGH)


def cite(context: Context, prediction: Prediction, most_paths: int) -> Answer:
    """With the paths that matter, the weightiest first."""
    support = sorted(prediction.support, key=lambda each: -each[1])[:most_paths]
    guesses = [Guess(text, round(confidence, 4)) for text, confidence in prediction.guesses]
    return Answer(
        answer=guesses[0].answer if guesses else None,
        confidence=guesses[0].confidence if guesses else 0.0,
        paths=[path for path, share in support if share > _LEAST_SHARE * support[0][1]],
        runners_up=guesses[1:],
        question_entities=list(context.retrieved.question_entities),
        image_entities=list(context.retrieved.image_entities),
        objects=list(context.objects),
        gates=prediction.gates,
        traversal=prediction.traversal,
    )
