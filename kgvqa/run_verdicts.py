"""From a run's predictions to guesses, and to the paths that speak for the first."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ingest.detections import Picture
from kgvqa.answering import RUNNERS_UP, Guess, Verdict
from retrieval.evidence import Case, Evidence, weigh
from retrieval.text import TextEncoder
from supervqa.metrics import normalise_vqa
from supervqa.run import Prediction

# "sofa" may cite what speaks for "couch", as the model itself lets it share in that evidence.
_SAME_THING = 0.7


class Predicted(NamedTuple):
    """A judge whose answers a run has already given."""

    predictions: Sequence[Prediction]
    most_paths: int
    text: TextEncoder

    def fitted(self, picture: Picture) -> Picture:
        return picture

    def __call__(
        self, pictures: Sequence[Picture], cases: Sequence[Case], evidence: Sequence[Evidence]
    ) -> list[Verdict]:
        _, given = within(self.most_paths, cases, evidence, self.text)
        return list(verdicts_of(self.predictions, given, self.text))


def within(
    most_paths: int, cases: Sequence[Case], evidence: Sequence[Evidence], text: TextEncoder
) -> tuple[Sequence[Case], Sequence[Evidence]]:
    """As much of each case as a run is given."""
    if all(len(case.paths) <= most_paths for case in cases):
        return cases, evidence
    given = [case.with_first_paths(most_paths) for case in cases]
    return given, weigh(given, text)


def verdicts_of(
    predictions: Sequence[Prediction], evidence: Sequence[Evidence], text: TextEncoder
) -> Iterator[Verdict]:
    answers = [prediction.answers[0].display for prediction in predictions]
    texts = list(dict.fromkeys(chain(answers, *(each.candidates for each in evidence))))
    vectors = dict(zip(texts, text.encode(texts), strict=True))
    for answer, prediction, each in zip(answers, predictions, evidence, strict=True):
        vectors_TE = np.stack([vectors[name] for name in (answer, *each.candidates)])
        likeness_C = np.vecdot(vectors_TE[1:], vectors_TE[0])
        is_meant_C = likeness_C >= likeness_C.max(initial=_SAME_THING) - 1e-3
        count = len(each.ends_P2)
        # The paper's head does not weigh paths one by one, so they keep their order.
        by_rank_P1 = 1 / np.arange(1, count + 1)[:, None]
        support_P2 = by_rank_P1 if prediction.support_P2 is None else prediction.support_P2[:count]
        yield Verdict(
            distinct_guesses(prediction),
            (is_meant_C[each.ends_P2] * np.asarray(support_P2)).sum(1),
            None if prediction.gates_TMM is None else prediction.gates_TMM.tolist(),
        )


def distinct_guesses(prediction: Prediction) -> list[Guess]:
    """A benchmark may tell "Pizza." from "a pizza". People are shown the likelier one."""
    guesses: dict[str, Guess] = {}
    for answer, confidence in zip(prediction.answers, prediction.confidences, strict=True):
        shown = answer.display.lower().rstrip(".")
        guesses.setdefault(normalise_vqa(shown), Guess(shown, confidence))
    return list(guesses.values())[: 1 + RUNNERS_UP]
