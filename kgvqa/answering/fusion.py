"""The learnt weighing of a vision-language model, the graph and a run. C candidates.

A candidate's score is a weighted sum of terms. A term is a feature, or a feature times one of the
question's kinds, so that whose word counts depends on the question. A second such sum turns the
candidate's share of the scores into a confidence. `benchmarks/fit_fusion.py` chooses the weights.
"""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax

from kgvqa.answering.candidates import CandidateAnswers
from kgvqa.answering.support import answer_key
from kgvqa.context.question_kind import QuestionKind
from kgvqa.context.samples import Sample
from retrieval.encoders.text import TextEncoder

FILE = Path(__file__).with_suffix(".json")
FOLDS = 5

Column = NDArray[np.float64]
Features = Mapping[str, Column]

_FLOOR = 0.01
_NEAR = 0.5


def features_of(sample: Sample, candidates: CandidateAnswers, text: TextEncoder) -> Features:
    """A value for each candidate (there must be one), under each name."""
    texts, *columns, links = zip(*candidates.listed, strict=True)
    model_C, graph_C, run_C, seen_C, likeness_C = (np.array(each, float) for each in columns)
    vectors_CE, [question_E] = np.split(text.encode([*texts, sample.question]), [-1])
    near_CC = (vectors_CE @ vectors_CE.T - _NEAR).clip(0) / (1 - _NEAR) * (1 - np.eye(len(texts)))
    words, asked = [answer_key(each).split() for each in texts], answer_key(sample.question).split()
    named_C = np.array([np.isin(each, asked).mean() if each else 0 for each in words])
    subject = sample.focus and sample.focus.subject
    noun = answer_key(subject.name).split()[-1:] if subject else None
    kind = QuestionKind.of(sample)._asdict() | {"finds_nothing": candidates.finds_nothing, "one": 1}
    return {name: np.full(len(texts), float(value)) for name, value in kind.items()} | {
        "model": np.exp(model_C),
        "log_model": model_C / 3,
        "near_model": near_CC @ np.exp(model_C),
        "graph": graph_C,
        "log_graph": np.log1p(graph_C / _FLOOR) / 3,
        "linked": np.array(list(map(bool, links)), float),
        "supported": np.array([any(x.is_support for x in each) for each in links], float),
        "log_run": np.log1p(run_C / _FLOOR) / 3,
        "near_run": near_CC @ run_C,
        "seen": seen_C,
        "likeness": likeness_C.clip(-2, 10) / 5,
        "subject": np.array([each[-1:] == noun for each in words], float),
        "named": (named_C == 1).astype(float),
        "partly_named": ((named_C > 0) & (named_C < 1)).astype(float),
        "near_question": vectors_CE @ question_E,
        "length": np.array([min(len(each), 4) - 1 for each in words]) / 2,
    }


def terms_of(features: Features, terms: Iterable[str]) -> Column:
    """[C, terms]."""
    return np.stack([np.prod([features[x] for x in term.split(" * ")], 0) for term in terms], 1)


class Fusion(NamedTuple):
    ranking: dict[str, float]
    calibration: dict[str, float]

    @classmethod
    def load(cls, has_graph: bool, has_run: bool, held_out: int | None = None) -> Self:
        """With `held_out`, the weights that were fitted without that fold of the photos."""
        stored = _stored()[parts_name(has_graph, has_run)]
        column = 0 if held_out is None else 1 + held_out
        return cls(*({term: x[column] for term, x in stored[each].items()} for each in cls._fields))

    def shares(self, features: Features) -> Column:
        return np.asarray(softmax(_weighted(features, self.ranking)))

    def with_shares(self, features: Features) -> Features:
        return {**features, "share": logit(self.shares(features).clip(1e-4, 0.99))}

    def confidences(self, features: Features) -> Column:
        """The score that each candidate can be expected to earn."""
        return np.asarray(expit(_weighted(self.with_shares(features), self.calibration)))


def parts_name(has_graph: bool, has_run: bool) -> str:
    return " + ".join(["vlm", *["graph"] * has_graph, *["run"] * has_run])


def _weighted(features: Features, weights: Mapping[str, float]) -> Column:
    return np.asarray(terms_of(features, weights) @ list(weights.values()))


@cache
def _stored() -> dict[str, dict[str, dict[str, list[float]]]]:
    return dict(json.loads(FILE.read_bytes()))
