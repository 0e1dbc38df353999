"""Scores for candidate answers from their evidence alone, for when there is no trained run.

A candidate's score is a weighted sum of its features, plus log(1 + sum of exp(vote)) over its
paths. `benchmarks/fit_untrained.py` chooses the weights.
"""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logsumexp, softmax

from retrieval.encoders.text import Floats
from retrieval.evidence import CANDIDATE_FEATURES, PATH_FEATURES, Evidence

_WEIGHTS = json.loads(Path(__file__).with_suffix(".json").read_bytes())
_CANDIDATE_X = np.array(
    [_WEIGHTS["candidate"][feature] for feature in CANDIDATE_FEATURES], np.float32
)
_PATH_Y2 = np.array([_WEIGHTS["path"][feature] for feature in PATH_FEATURES], np.float32)
_RULE_COLUMNS = [
    PATH_FEATURES.index(feature) for feature in ("asks_about", "middle_named", "fact_asked")
]
_VOTE_2 = np.array(_WEIGHTS["vote"], np.float32)
_SIMILARITY_WEIGHT = 0.25


def may_answer(evidence: Evidence) -> NDArray[np.bool_]:
    """Which of each path's two ends it speaks for.

    "What is this used for?" is not answered by the thing itself or by one of its own words, and
    only by a fact of that relation if there is one.
    """
    asks_about, middle_named, fact_asked = evidence.path_features_PY[:, _RULE_COLUMNS].T > 0
    for_middle = ~(asks_about & middle_named)
    if (for_middle & fact_asked).any():
        for_middle &= fact_asked
    return np.stack([for_middle, ~asks_about], -1)


def probabilities(evidence: Evidence, similarity_C: Floats | float = 0) -> tuple[Floats, Floats]:
    """Each candidate's probability, and each path's support for its middle and for its entity.

    `similarity_C` is how similar to the photo each candidate is, where there is a photo.
    What the probabilities lack to one is the chance that no supported candidate is right.
    """
    support_P2 = np.exp(evidence.path_features_PY @ _PATH_Y2 + _VOTE_2) * may_answer(evidence)
    totals_C = np.bincount(evidence.ends_P2.ravel(), support_P2.ravel(), len(evidence.candidates))
    scores_C = evidence.candidate_features_CX @ _CANDIDATE_X + np.log1p(totals_C)
    scores_C[totals_C == 0] = -np.inf
    if not totals_C.any():
        return np.zeros(len(totals_C), np.float32), support_P2
    # Similarity says which candidate is meant, but not that the graph knows the answer.
    known = expit(logsumexp(scores_C) - _WEIGHTS["none"])
    return known * softmax(scores_C + _SIMILARITY_WEIGHT * similarity_C), support_P2
