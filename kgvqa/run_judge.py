"""A trained run as the judge of a question's evidence."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from ingest.detections import Picture
from kg.errors import KgvqaError
from kgvqa import vision
from kgvqa.answering import RUNNERS_UP, Guess, Verdict
from kgvqa.path_encoding import GraphPathEncoder
from kgvqa.preparation import Preparer
from kgvqa.runs import feature_width_of
from retrieval.evidence import Case, Evidence
from retrieval.retriever import Retriever
from retrieval.text import Floats, TextEncoder
from supervqa.metrics import normalise_vqa
from supervqa.run import Prediction, Run

# "sofa" may cite what speaks for "couch", as the model itself lets it share in that evidence.
_SAME_THING = 0.7


class RunJudge:
    def __init__(self, run: Run, text: TextEncoder, retriever: Retriever | None) -> None:
        self._run = run
        self._text = text
        self._features = feature_width_of(run, vision.extractor())
        weights = run.path_encoder
        encoder = GraphPathEncoder(retriever, weights) if retriever and weights else None
        self._preparer = Preparer(text, run.settings.model, self._features, encoder)

    def __call__(
        self, pictures: Sequence[Picture], cases: Sequence[Case], evidence: Sequence[Evidence]
    ) -> list[Verdict]:
        if self._features and any(picture.features is None for picture in pictures):
            raise KgvqaError("This run reads the detector's features. Give an image, not labels.")
        asked = [(case.question, picture) for case, picture in zip(cases, pictures, strict=True)]
        examples = self._preparer.examples(asked, zip(cases, evidence, strict=True))
        predictions = self._run.predict(examples, count=2 * (1 + RUNNERS_UP))
        answers = (prediction.answers[0].display for prediction in predictions)
        texts = list(dict.fromkeys(chain(answers, *(each.candidates for each in evidence))))
        vectors = dict(zip(texts, self._text.encode(texts), strict=True))
        return [
            Verdict(_distinct(prediction), _support(prediction, each, vectors))
            for prediction, each in zip(predictions, evidence, strict=True)
        ]


def _support(prediction: Prediction, evidence: Evidence, vectors: Mapping[str, Floats]) -> Floats:
    texts = prediction.answers[0].display, *evidence.candidates
    vectors_TE = np.stack([vectors[text] for text in texts])
    likeness_C = vectors_TE[1:] @ vectors_TE[0]
    is_meant_C = likeness_C >= likeness_C.max(initial=_SAME_THING) - 1e-3
    count = len(evidence.ends_P2)
    # The paper's head does not weigh paths one by one, so they keep their order.
    by_rank_P1 = 1 / np.arange(1, count + 1)[:, None]
    support_P2 = by_rank_P1 if prediction.support_P2 is None else prediction.support_P2[:count]
    support_P: Floats = (is_meant_C[evidence.ends_P2] * np.asarray(support_P2)).sum(1)
    return support_P


def _distinct(prediction: Prediction) -> list[Guess]:
    """A benchmark may tell "Pizza." from "a pizza". People are shown the likelier one."""
    guesses: dict[str, Guess] = {}
    for answer, confidence in zip(prediction.answers, prediction.confidences, strict=True):
        shown = answer.display.lower().rstrip(".")
        guesses.setdefault(normalise_vqa(shown), Guess(shown, confidence))
    return list(guesses.values())[: 1 + RUNNERS_UP]
