"""A model's likeliest answers, and the probability of any other, from one tree of tokens.

No prefix is read twice, whichever answers share it. N prefixes, V tokens in the vocabulary.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from kgvqa.vlm.interface import MAX_ANSWER_TOKENS, NEGLIGIBLE
from retrieval.encoders.text import Floats

Tokens = tuple[int, ...]

BEAMS = 5

_BEHIND_BEST = 4.0


class AnswerDecoder(NamedTuple):
    """A model that has read one photo and one question."""

    next_logits: Callable[[Sequence[Tokens]], Floats]
    """[N, V]. A prefix is given once, and never before its own prefixes."""
    endings: Sequence[Tokens]
    """The ways in which an answer can close."""
    tokens_of: Callable[[str], Sequence[int]]
    text_of: Callable[[Sequence[int]], str]


class AnswerTree:
    def __init__(self, decoder: AnswerDecoder) -> None:
        self._decoder = decoder
        self._next_V: dict[Tokens, Floats] = {}
        self._read([()])

    def best(self, candidates: Sequence[str] = ()) -> dict[str, float]:
        """By beam search, best first.

        `candidates` are read in its first pass, since a pass costs much more than its tokens.
        """
        others = self._unclosed(list(filter(self._is_hopeful, map(self._spelt, candidates))))
        closing = set(chain(*self._decoder.endings))
        finished: dict[Tokens, float] = {}
        parents: list[Tokens] = [()]
        for _ in range(MAX_ANSWER_TOKENS):
            children = {
                (*parent, token): self._path((*parent, token))
                for parent in parents
                for token in _highest(self._next_V[parent], BEAMS + len(closing))
                if token not in closing
            }
            bars = sorted(finished.values(), reverse=True)[BEAMS - 1 : BEAMS]
            bar = max([*bars, max([*finished.values(), *children.values()]) - _BEHIND_BEST])
            beams = [each for each in _leading(children) if children[each] > bar]
            if not beams:
                break
            self._read(chain(parents := self._unclosed(beams), others))
            finished |= {each: self._whole(each) for each in beams}
        answers: dict[str, float] = {}
        for each in _leading(finished):
            answers.setdefault(self._decoder.text_of(each).strip(), finished[each])
        return answers

    def log_probabilities(self, answers: Sequence[str]) -> list[float]:
        """None is below `NEGLIGIBLE`, so that a hopeless answer need not be read."""
        spelt = list(map(self._spelt, answers))
        hopeful = list(filter(self._is_hopeful, spelt))
        self._read(self._unclosed(hopeful))
        return [max(self._whole(x), NEGLIGIBLE) if x in hopeful else NEGLIGIBLE for x in spelt]

    def _spelt(self, answer: str) -> Tokens:
        return tuple(self._decoder.tokens_of(answer))[:MAX_ANSWER_TOKENS]

    def _is_hopeful(self, answer: Tokens) -> bool:
        return bool(answer) and self._path(answer[:1]) > NEGLIGIBLE

    def _unclosed(self, answers: Sequence[Tokens]) -> list[Tokens]:
        return [each + ending[:-1] for each in answers for ending in self._decoder.endings]

    def _read(self, paths: Iterable[Tokens]) -> None:
        prefixes = dict.fromkeys(each[:n] for each in paths for n in range(len(each) + 1))
        if unread := [each for each in prefixes if each not in self._next_V]:
            next_NV = log_softmax(self._decoder.next_logits(unread), -1)
            self._next_V.update(zip(unread, next_NV, strict=True))

    def _path(self, tokens: Tokens) -> float:
        return sum(float(self._next_V[tokens[:n]][token]) for n, token in enumerate(tokens))

    def _whole(self, answer: Tokens) -> float:
        closed = [self._path(answer + ending) for ending in self._decoder.endings]
        return float(np.logaddexp.reduce(closed))


def _highest(scores_V: Floats, count: int) -> list[int]:
    return sorted(np.argpartition(scores_V, -count)[-count:].tolist())


def _leading(scores: dict[Tokens, float]) -> list[Tokens]:
    return sorted(scores, key=scores.__getitem__, reverse=True)[:BEAMS]
