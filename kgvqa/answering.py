"""Answers with their confidence, and the paths that support them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ingest.detections import Picture
from kg.paths import GraphPath
from kgvqa.cases import Investigator
from retrieval import untrained
from retrieval.evidence import PATH_CLUES, Case, Evidence, weigh
from retrieval.text import Floats, TextEncoder

RUNNERS_UP = 4
_LEAST_LIKENESS = 0.3
_SURE_ENOUGH = 0.3
_LEAST_SHARE = 0.05
_BEARING_CLUES = [PATH_CLUES.index(clue) for clue in ("fact_like_question", "fact_asked")]


class Guess(NamedTuple):
    answer: str
    confidence: float


class Answer(NamedTuple):
    """`answer` is None where nothing that was found bears on the question."""

    answer: str | None
    confidence: float
    paths: list[GraphPath]
    runners_up: list[Guess]
    question_entities: list[str]
    image_entities: list[str]

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {
            "paths": [path.to_json() for path in self.paths],
            "runners_up": [guess._asdict() for guess in self.runners_up],
        }


class Verdict(NamedTuple):
    guesses: list[Guess]
    """Best first."""
    support_P: Floats
    """What each path adds to the first guess."""


class Judge(Protocol):
    def __call__(
        self, pictures: Sequence[Picture], cases: Sequence[Case], evidence: Sequence[Evidence]
    ) -> list[Verdict]: ...


def by_evidence_alone(
    pictures: Sequence[Picture], cases: Sequence[Case], evidence: Sequence[Evidence]
) -> list[Verdict]:
    return [_untrained_verdict(each) for each in evidence]


def _untrained_verdict(evidence: Evidence) -> Verdict:
    probabilities_C, support_P2 = untrained.judge(evidence)
    supported = np.flatnonzero(probabilities_C)
    best = supported[np.argsort(-probabilities_C[supported], kind="stable")][: 1 + RUNNERS_UP]
    guesses = [Guess(evidence.candidates[each], float(probabilities_C[each])) for each in best]
    return Verdict(guesses, (support_P2 * np.isin(evidence.ends_P2, best[:1])).sum(1))


def answer(
    asked: Sequence[tuple[str, Picture]],
    citations: Sequence[int],
    investigator: Investigator,
    text: TextEncoder,
    judge: Judge,
) -> list[Answer]:
    """`citations` has the most paths to cite for each question."""
    cases, found = zip(*investigator.cases([(q, p.detections) for q, p in asked]), strict=True)
    evidence = weigh(cases, text)
    verdicts = judge([picture for _, picture in asked], cases, evidence)
    answers = []
    for case, retrieved, clues, verdict, count in zip(
        cases, found, evidence, verdicts, citations, strict=True
    ):
        entities = retrieved.question_entities, retrieved.image_entities
        guesses = [Guess(name, round(confidence, 4)) for name, confidence in verdict.guesses]
        has_evidence = case.paths if investigator.has_graph else case.seen
        if guesses and has_evidence and _is_grounded(case, clues, guesses[0]):
            paths = [case.paths[number] for number in cited(verdict.support_P)[:count]]
            answers.append(Answer(*guesses[0], paths, guesses[1:], *entities))
        else:
            answers.append(Answer(None, 0.0, [], [], *entities))
    return answers


def cited(support_P: Floats) -> list[int]:
    """The paths that matter, the weightiest first."""
    order: list[int] = np.argsort(-support_P, kind="stable").tolist()
    return [number for number in order if support_P[number] > _LEAST_SHARE * support_P[order[0]]]


def _is_grounded(case: Case, evidence: Evidence, best: Guess) -> bool:
    """A thing in the picture always has facts, but they need not bear on the question."""
    bears = (evidence.path_clues_PY[:, _BEARING_CLUES] >= _LEAST_LIKENESS).any()
    return bool(bears or not case.words or best.confidence >= _SURE_ENOUGH)
