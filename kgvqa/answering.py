"""Answers with their confidence, and the paths that support them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ingest.detections import Box, Picture
from kg.paths import GraphPath
from kgvqa.cases import Investigator
from kgvqa.tagging import Tagger, likeness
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


class Seen(NamedTuple):
    label: str
    score: float | None
    box: Box | None
    """x1, y1, x2 and y2 in pixels of the upright photo. A tag has none."""
    concepts: list[str]

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"box": self.box and list(self.box)}


Gates = list[list[list[float]]]


class Step(NamedTuple):
    """One step of a state machine."""

    words: list[tuple[str, float]]
    """The question's words, with the attention on each."""
    objects: list[float]
    """The probability on each of the answer's objects, after the step."""

    def to_json(self) -> dict[str, Any]:
        words = [{"word": word, "weight": weight} for word, weight in self.words]
        return {"words": words, "objects": self.objects}


class Answer(NamedTuple):
    """`answer` is None where nothing that was found bears on the question."""

    answer: str | None
    confidence: float
    paths: list[GraphPath]
    runners_up: list[Guess]
    question_entities: list[str]
    image_entities: list[str]
    objects: list[Seen]
    gates: Gates | None
    """With a run: in each of SUPER's iterations, the gate from each module to each."""
    traversal: list[Step] | None = None

    def to_json(self) -> dict[str, Any]:
        steps = self.traversal
        return {name: value for name, value in self._asdict().items() if name != "gates"} | {
            "objects": [each.to_json() for each in self.objects],
            "paths": [path.to_json() for path in self.paths],
            "runners_up": [guess._asdict() for guess in self.runners_up],
            "traversal": None if steps is None else [step.to_json() for step in steps],
        }


class Verdict(NamedTuple):
    guesses: list[Guess]
    """Best first."""
    support_P: Floats
    """What each path adds to the first guess."""
    gates: Gates | None = None


class Judge(Protocol):
    def fitted(self, picture: Picture) -> Picture:
        """The picture as this judge should be shown it."""

    def __call__(
        self, pictures: Sequence[Picture], cases: Sequence[Case], evidence: Sequence[Evidence]
    ) -> list[Verdict]: ...


class EvidenceJudge:
    """For when there is no run. `tagger` is called only for pictures that come from pixels."""

    def __init__(self, tagger: Callable[[], Tagger]) -> None:
        self._tagger = tagger

    def fitted(self, picture: Picture) -> Picture:
        return picture

    def __call__(
        self, pictures: Sequence[Picture], cases: Sequence[Case], evidence: Sequence[Evidence]
    ) -> list[Verdict]:
        tagger = self._tagger() if any(picture.features for picture in pictures) else None
        return [
            _verdict(each, likeness(tagger.known_vectors(each.candidates), picture))
            if tagger and picture.features
            else _verdict(each, 0)
            for picture, each in zip(pictures, evidence, strict=True)
        ]


def _verdict(evidence: Evidence, likeness_C: Floats | float) -> Verdict:
    probabilities_C, support_P2 = untrained.judge(evidence, likeness_C)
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
    abstains: bool = True,
) -> list[Answer]:
    """`citations` has the most paths to cite for each question."""
    questions, pictures = zip(*asked, strict=True)
    fitted = list(map(judge.fitted, pictures))
    pairs = [(question, each.detections) for question, each in zip(questions, fitted, strict=True)]
    cases, found = zip(*investigator.cases(pairs), strict=True)
    evidence = weigh(cases, text)
    verdicts = judge(fitted, cases, evidence)
    objects = [picture.detections.objects for picture in pictures]
    concepts = investigator.concepts(list({each.label for listed in objects for each in listed}))
    answers = []
    for case, retrieved, clues, verdict, count, listed in zip(
        cases, found, evidence, verdicts, citations, objects, strict=True
    ):
        seen = [Seen(each.label, each.score, each.box, concepts[each.label]) for each in listed]
        entities = retrieved.question_entities, retrieved.image_entities
        unknown = Answer(None, 0.0, [], [], *entities, seen, verdict.gates)
        guesses = [Guess(name, round(confidence, 4)) for name, confidence in verdict.guesses]
        has_evidence = case.paths if investigator.has_graph else case.seen
        if guesses and (not abstains or (has_evidence and _is_grounded(case, clues, guesses[0]))):
            paths = [case.paths[number] for number in cited(verdict.support_P)[:count]]
            answers.append(
                unknown._replace(**guesses[0]._asdict(), paths=paths, runners_up=guesses[1:])
            )
        else:
            answers.append(unknown)
    return answers


def cited(support_P: Floats) -> list[int]:
    """The paths that matter, the weightiest first."""
    order: list[int] = np.argsort(-support_P, kind="stable").tolist()
    return [number for number in order if support_P[number] > _LEAST_SHARE * support_P[order[0]]]


def _is_grounded(case: Case, evidence: Evidence, best: Guess) -> bool:
    """A thing in the picture always has facts, but they need not bear on the question."""
    bears = (evidence.path_clues_PY[:, _BEARING_CLUES] >= _LEAST_LIKENESS).any()
    return bool(
        bears or evidence.settles_P2.any() or not case.words or best.confidence >= _SURE_ENOUGH
    )
