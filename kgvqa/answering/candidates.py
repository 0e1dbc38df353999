"""The answers that are put forward for a question about a photo, with what speaks for each."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kg.paths import printable
from kgvqa.answering.answer import Guess
from kgvqa.answering.support import AnswerLink, answer_key, links_of
from kgvqa.context.builder import ContextBuilder
from kgvqa.context.question_kind import QuestionKind
from kgvqa.context.samples import Context
from kgvqa.vision.tagger import similarity
from kgvqa.vlm.interface import NEGLIGIBLE, Prompt, VisionLanguageModel
from kgvqa.vlm.presence import presence
from retrieval.offensive import is_offensive
from supervqa.metrics import bare

_FROM_THE_GRAPH, _FROM_THE_RUN = 5, 8
_FAINTEST = 0.003
_FACTS_IN_PROMPT = 10
_SEEN, _ABSENT, _WORTH_CHECKING = 0.5, 0.5, -2.5
_YES_OR_NO = "yes", "no"
_NOTHING = frozenset({"0", "nothing", "no", "no one", "nobody"})  # "none" has the key 0
# For a model that gives no probabilities: its own answer's, and what is usual for any other.
_OWN, _OTHER = math.log(0.8), -9.0


class Candidate(NamedTuple):
    text: str
    log_probability: float
    """By the vision-language model."""
    graph: float
    """The probability by the graph's evidence alone."""
    run: float
    """The run's confidence."""
    seen: float
    """The confidence of the detector or the tagger that it is in the photo."""
    likeness: float
    """To the photo, for a word that the tagger knows."""
    links: list[AnswerLink]


class CandidateAnswers(NamedTuple):
    listed: list[Candidate]
    finds_nothing: bool
    """A thing in the photo is asked for, and the model's best answer is not there."""


def candidates_for(
    context: Context,
    graph: Sequence[Guess],
    run: Sequence[Guess],
    model: VisionLanguageModel,
    builder: ContextBuilder,
) -> CandidateAnswers:
    sample, kind = context.sample, QuestionKind.of(context.sample)
    assert sample.photo is not None and context.subjects
    facts = [each.text for each in context.retrieved.paths[:_FACTS_IN_PROMPT]]
    guesses = *graph[:_FROM_THE_GRAPH], *run[:_FROM_THE_RUN]
    guessed = [each.answer for each in guesses if each.confidence >= _FAINTEST]
    scored_next = sample.choices or (_YES_OR_NO if kind.yes_or_no else guessed)
    prompt = Prompt(sample.photo, sample.question, sample.box, sample.choices, facts, scored_next)
    appearances = context.subjects.seen.items()
    seen = _by_key((Guess(name, each.confidence) for name, each in appearances), max)
    own, absent = own_answers(model, prompt), list[str]()
    if sample.choices:
        scores = _scored(sample.choices, own, model, prompt)
    elif kind.yes_or_no and next(iter(own), None) in _YES_OR_NO:
        either = _scored(_YES_OR_NO, own, model, prompt)
        total = np.logaddexp.reduce(list(either.values())) if len(own) > 1 else 0
        scores = {text: float(score - total) for text, score in either.items()}
    else:
        offered = [*own, *guessed]
        if kind.chooses and not builder.retriever:
            offered += list(context.subjects.seen)[:_FROM_THE_GRAPH]
        distinct = {answer_key(each): each for each in reversed(offered)}
        scores = _scored(distinct.values(), own, model, prompt)
        absent = _absent(own, seen, model, prompt) if kind.chooses else []
        ruled_out = {*map(answer_key, absent), *_given(context, kind)}
        scores = {x: score for x, score in scores.items() if answer_key(x) not in ruled_out}
    links = links_of(list(scores), context, builder)
    by_graph, by_run = _by_key(graph, sum), _by_key(run, max)
    listed = []
    for text, score in scores.items():
        key, likeness = answer_key(text), 0.0
        if sample.picture.features:
            vectors_2V = builder.tagger().known_vectors([key, text])
            likeness = max(similarity(vectors_2V, sample.picture).tolist(), key=abs)
        votes = by_graph.get(key, 0), by_run.get(key, 0), seen.get(key, 0)
        listed.append(Candidate(text, score, *votes, likeness, links.get(key, [])))
    return CandidateAnswers(listed, next(iter(own), None) in absent)


def own_answers(model: VisionLanguageModel, prompt: Prompt) -> dict[str, float]:
    """The model's, best first, with each one's spellings as one."""
    spellings = defaultdict[str, list[Guess]](list)
    for written, score in model.propose(prompt).items():
        text, score = (
            bare(printable(written).strip('*" ')).lower(),
            _OWN if score is None else score,
        )
        if answer_key(text) and score > NEGLIGIBLE and not is_offensive(text):
            spellings[answer_key(text)].append(Guess(text, math.exp(score)))
    return {each[0].answer: math.log(sum(p for _, p in each)) for each in spellings.values()}


def _scored(
    answers: Iterable[str], own: Mapping[str, float], model: VisionLanguageModel, prompt: Prompt
) -> dict[str, float]:
    known = {answer_key(text): score for text, score in own.items()}
    scores = {text: known.get(answer_key(text), _OTHER) for text in sorted(answers)}
    others = [text for text in scores if answer_key(text) not in known]
    return scores | dict(zip(others, model.score(prompt, others) or (), strict=False))


def _absent(
    own: Mapping[str, float], seen: Mapping[str, float], model: VisionLanguageModel, prompt: Prompt
) -> list[str]:
    """Asked which thing is used for cutting, a model says scissors whether there are any or not."""
    return [
        text
        for text, score in list(own.items())[:2]
        if answer_key(text) in _NOTHING
        or (
            score > _WORTH_CHECKING
            and seen.get(answer_key(text), 0) < _SEEN
            and presence(model, prompt, text) < _ABSENT
        )
    ]


def _given(context: Context, kind: QuestionKind) -> set[str]:
    """ "What is this animal known for?" is not answered by "elephant"."""
    subject = context.sample.focus and context.sample.focus.subject
    if (
        not (subject and subject.box and kind.about and kind.points)
        or kind.reads
        or kind.alternatives
    ):
        return set()
    key = answer_key(subject.name)
    return {key, key.rpartition(" ")[2]}


def _by_key(guesses: Iterable[Guess], merge: Callable[[list[float]], float]) -> dict[str, float]:
    confidences = defaultdict(list)
    for answer, confidence in guesses:
        confidences[answer_key(answer)].append(confidence)
    return {key: merge(each) for key, each in confidences.items()}
