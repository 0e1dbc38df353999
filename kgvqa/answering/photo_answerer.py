"""Any question about a photo. A vision-language model, the graph and a run each put answers
forward, the model scores them all, and a learnt fusion decides."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kgvqa.answering.answer import Answer, Guess
from kgvqa.answering.candidates import CandidateAnswers, candidates_for
from kgvqa.answering.fusion import Fusion, features_of
from kgvqa.answering.graph_answerer import GraphAnswerer
from kgvqa.answering.name_answerer import detected_name
from kgvqa.answering.pipeline import Answerer, Prediction, calibrate
from kgvqa.answering.support import answer_key, citations
from kgvqa.context.builder import ContextBuilder
from kgvqa.context.question_kind import QuestionKind
from kgvqa.context.samples import Context, Sample
from kgvqa.vlm.interface import VisionLanguageModel

_SURE_RUN, _PLAUSIBLE = 0.5, -7
_WORTH_SAYING = 0.3
_LEAST_SHARE = 0.02
_NO_RUN = Prediction([])


class Proposals(NamedTuple):
    sample: Sample
    candidates: CandidateAnswers
    run: Prediction


def may_look(sample: Sample, so_far: Answer | None) -> bool:
    """A model's guess never replaces one of the user's facts."""
    return sample.photo is not None and not (so_far and so_far.source == "facts")


class PhotoAnswerer(Answerer):
    """A run that `knows_best` has learnt from the user's own data, and prevails where it is sure.

    `held_out` chooses the weights of one fold, for scoring the photos that they were fitted to.
    """

    def __init__(
        self,
        model: VisionLanguageModel,
        builder: ContextBuilder,
        run: Answerer | None = None,
        knows_best: bool = False,
        held_out: int | None = None,
    ) -> None:
        self._model, self._builder, self._run = model, builder, run
        self._knows_best, self._held_out = knows_best, held_out

    def takes(self, sample: Sample, so_far: Answer | None) -> bool:
        return may_look(sample, so_far)

    def find_subjects(self, samples: Sequence[Sample]) -> list[Context]:
        return self._builder.find_subjects(samples)

    def propose(self, contexts: Sequence[Context]) -> list[Context]:
        return self._builder.propose(contexts)

    def score(self, contexts: Sequence[Context]) -> list[Prediction]:
        fusion = Fusion.load(bool(self._builder.retriever), bool(self._run), self._held_out)
        return [
            self._decided(each, fusion)._replace(is_final=True, is_checked=True)
            for each in self.proposals(contexts)
        ]

    def proposals(self, contexts: Sequence[Context]) -> Iterator[Proposals]:
        by_graph = GraphAnswerer(self._builder).score(contexts)
        for context, graph, run in zip(contexts, by_graph, self._by_run(contexts), strict=True):
            focus, guesses = context.sample.focus, graph.guesses
            if focus and focus.identifies and focus.subject and focus.subject.name:
                guesses = [detected_name(focus.subject, focus)]
            found = candidates_for(context, guesses, run.guesses, self._model, self._builder)
            yield Proposals(context.sample, found, run)

    def _by_run(self, contexts: Sequence[Context]) -> list[Prediction]:
        if (run := self._run) is None:
            return [_NO_RUN] * len(contexts)
        own = run.propose(run.find_subjects([x.sample._replace(choices=()) for x in contexts]))
        predictions = run.score(own)
        return (
            list(map(calibrate, own, predictions, strict=True)) if self._knows_best else predictions
        )

    def _decided(self, proposals: Proposals, fusion: Fusion) -> Prediction:
        sample, candidates, run = proposals
        if self._knows_best and _is_sure(proposals):
            return run
        refusal = Prediction(
            [], (), run.gates, run.traversal, reason="I see nothing in the photo that fits."
        )
        if not candidates.listed:
            return refusal
        features = features_of(sample, candidates, self._builder.text)
        shares = fusion.shares(features)
        order = np.argsort(-shares, kind="stable")[: max(1, (shares >= _LEAST_SHARE).sum())]
        # One of the choices is right, so their shares are their chances.
        confidences = shares if sample.choices else fusion.confidences(features)
        # A runner-up is never surer than the answer before it.
        confidences = np.minimum.accumulate(confidences[order])
        if candidates.finds_nothing and confidences[0] < _WORTH_SAYING:
            return refusal
        ranked = [candidates.listed[n] for n in order]
        guesses = [Guess(x.text, p) for x, p in zip(ranked, confidences.tolist(), strict=True)]
        return Prediction(guesses, citations(ranked[0].links), run.gates, run.traversal)


def _is_sure(proposals: Proposals) -> bool:
    """A run answers anything. Where that takes looking, the model must find it plausible."""
    sample, candidates, run = proposals
    if sample.choices or not run.guesses or run.guesses[0].confidence < _SURE_RUN:
        return False
    plausible = {answer_key(x.text) for x in candidates.listed if x.log_probability > _PLAUSIBLE}
    return (
        answer_key(run.guesses[0].answer) in plausible or not QuestionKind.of(sample).is_for_looking
    )
