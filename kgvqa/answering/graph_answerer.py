"""Answers from the graph's evidence alone, for when there is no run."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from kgvqa.answering.answer import Guess
from kgvqa.answering.pipeline import Answerer, Prediction
from kgvqa.context.builder import ContextBuilder
from kgvqa.context.samples import Context, Sample
from kgvqa.vision.tagger import Tagger, similarity
from retrieval import untrained


class GraphAnswerer(Answerer):
    def __init__(self, builder: ContextBuilder) -> None:
        self._builder = builder

    def find_subjects(self, samples: Sequence[Sample]) -> list[Context]:
        return self._builder.find_subjects(samples)

    def propose(self, contexts: Sequence[Context]) -> list[Context]:
        return self._builder.propose(contexts)

    def score(self, contexts: Sequence[Context]) -> list[Prediction]:
        tagger = cache(self._builder.tagger)
        return [_prediction(context, tagger) for context in contexts]


def _prediction(context: Context, tagger: Callable[[], Tagger]) -> Prediction:
    evidence, picture = context.evidence, context.sample.picture
    assert evidence
    names = evidence.candidates
    similarity_C = similarity(tagger().known_vectors(names), picture) if picture.features else 0
    probabilities_C, support_P2 = untrained.probabilities(evidence, similarity_C)
    supported = np.flatnonzero(probabilities_C)
    best = supported[np.argsort(-probabilities_C[supported], kind="stable")]
    support_P = (support_P2 * np.isin(evidence.ends_P2, best[:1])).sum(1)
    return Prediction(
        [Guess(names[each], float(probabilities_C[each])) for each in best],
        list(zip(context.retrieved.paths, support_P.tolist(), strict=True)),
    )
