"""Answers from a trained run of any model: SUPER, the state machine, or a user's own.

Of a run of several folds, the first fold's model answers. Its results files spell an answer as the
benchmark does, which for OK-VQA is a stem, and `ask` shows the written form.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from kg.errors import KgvqaError
from kg.paths import spoken
from kgvqa.answering.answer import Answer, Guess, Step, WordWeight
from kgvqa.answering.pipeline import Answerer, Prediction, cite
from kgvqa.context.builder import ContextBuilder
from kgvqa.context.samples import Context, Sample
from kgvqa.inputs.factory import featurizer_for
from kgvqa.inputs.featurizer import Featurizer
from kgvqa.inputs.spec import InputSpec
from kgvqa.inputs.tables import words_of
from retrieval.encoders.text import Floats, TextEncoder
from retrieval.offensive import is_offensive
from supervqa.metrics import normalise_vqa
from supervqa.run import ModelOutput, Run

# "sofa" may cite what speaks for "couch", as the model itself lets it share in that evidence.
_SAME_THING = 0.7
_GUESSES = 50


class RunAnswerer(Answerer):
    def __init__(self, run: Run, spec: InputSpec, builder: ContextBuilder) -> None:
        if run.model.shapes.choices:
            raise KgvqaError("This run picks one of a question's choices. Ask with another run.")
        self._run, self._spec = run, spec
        # A run is given the kinds of fact that it was trained with.
        builder = replace(builder, own_facts=bool((run.origin["graph"] or {}).get("files")))
        self._featurizer = featurizer_for(run.config.model, spec, builder, run.artifacts)
        reading, answers_AE = self._featurizer.reading, run.model.answer_vectors()
        if answers_AE is not None and isinstance(reading, TextEncoder):
            # The answers are most of the words and concepts that questions will bring up.
            answers = [answer.display for answer in run.vocabulary.answers]
            reading.learn(answers, answers_AE.cpu().numpy())

    def find_subjects(self, samples: Sequence[Sample]) -> list[Context]:
        for has_pixels in {bool(sample.picture.features) for sample in samples}:
            tagger = self._featurizer.builder.tagger
            self._spec.require(tagger().extractor.identity if has_pixels else None)
        return self._featurizer.find_subjects(samples)

    def propose(self, contexts: Sequence[Context]) -> list[Context]:
        return self._featurizer.propose(contexts)

    def score(self, contexts: Sequence[Context]) -> list[Prediction]:
        given = self._featurizer.narrowed(contexts)
        examples = self._featurizer.examples(given, self._run)
        outputs = self._run.predict(examples, count=_GUESSES)
        return list(_predictions(given, outputs, self._featurizer.builder.text))


def explained(
    featurizer: Featurizer[Any], samples: Sequence[Sample], outputs: Sequence[ModelOutput], k: int
) -> list[Answer]:
    """Answers that a run has given to a data set, where none is withheld, each citing `k` paths."""
    contexts = featurizer.propose(featurizer.find_subjects(samples))
    predictions = _predictions(featurizer.narrowed(contexts), outputs, featurizer.builder.text)
    return [cite(*pair, k) for pair in zip(contexts, predictions, strict=True)]


def _predictions(
    given: Sequence[Context], outputs: Sequence[ModelOutput], text: TextEncoder
) -> Iterator[Prediction]:
    ends = [[list(map(spoken, x.concepts[-2:])) for x in c.retrieved.paths] for c in given]
    names = [
        [output.answers[0].display, *chain(context.subjects.seen, *own)]
        if own and context.subjects
        else []
        for context, output, own in zip(given, outputs, ends, strict=True)
    ]
    texts = list(dict.fromkeys(chain(*names)))
    vectors = dict(zip(texts, text.encode(texts) if texts else (), strict=True))
    for context, output, own in zip(given, outputs, names, strict=True):
        paths = context.retrieved.paths
        support = _support(np.stack([vectors[x] for x in own]), len(paths), output) if own else []
        yield Prediction(
            _distinct_guesses(output),
            list(zip(paths, support, strict=True)),
            None if output.gates_TMM is None else output.gates_TMM.tolist(),
            _traversal(context, output),
        )


def _support(vectors_TE: Floats, paths: int, output: ModelOutput) -> list[float]:
    """The vectors are of the answer, of what is seen, and of the two ends of each path."""
    similarity_T = np.vecdot(vectors_TE[1:], vectors_TE[0])
    is_meant_T = similarity_T >= similarity_T.max(initial=_SAME_THING) - 1e-3
    # A head that does not score paths one by one leaves them in their order.
    by_rank_P1 = 1 / np.arange(1, paths + 1)[:, None]
    support_P2 = by_rank_P1 if output.support_P2 is None else output.support_P2[:paths].numpy()
    support: list[float] = (is_meant_T[-2 * paths :].reshape(-1, 2) * support_P2).sum(1).tolist()
    return support


def _traversal(context: Context, output: ModelOutput) -> list[Step] | None:
    if output.words_NL is None or output.visits_NS is None:
        return None
    words = words_of(context.sample.question)
    return [
        Step(
            [WordWeight(word, round(x, 4)) for word, x in zip(words, weights, strict=False)],
            [round(share, 4) for share in visits[: len(context.objects)]],
        )
        for weights, visits in zip(output.words_NL.tolist(), output.visits_NS.tolist(), strict=True)
    ]


def _distinct_guesses(output: ModelOutput) -> list[Guess]:
    """A benchmark may tell "Pizza." from "a pizza". People are shown the likelier one."""
    guesses: dict[str, Guess] = {}
    for answer, confidence in zip(output.answers, output.confidences, strict=True):
        shown = answer.display.lower().rstrip(".")
        if not is_offensive(shown):
            guesses.setdefault(normalise_vqa(shown), Guess(shown, confidence))
    return list(guesses.values())
