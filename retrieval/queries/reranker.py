"""A second look at the likeliest readings, each read as a whole sentence beside the question.

The ranker weighs words one by one, and so takes a flower's colour for that of the leaves.
R readings, F features.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from retrieval.encoders.text import Floats
from retrieval.queries.readings import COUNT, WHETHER, Reading

SURE = 0.95
"""Where the ranker gives this to one choice, a second look costs time and changes nothing."""

PLAIN_FEATURES = 8
"""Those that come before the entailment model's. The first is the constant 1."""

_MOST_READINGS = 4
_FAINTEST = 1e-3


def shortlist(probabilities: Floats) -> list[int]:
    """The numbers of the readings to look at. `probabilities` starts with that of none."""
    order = np.argsort(-probabilities[1:], kind="stable")[:_MOST_READINGS].tolist()
    return [n for n in order if probabilities[1 + n] > _FAINTEST]


def rerank_features(
    readings: Sequence[Reading], none: float, own_R: Floats, pairs_RE: Floats
) -> Floats:
    """From the ranker's probabilities of no reading and of each, and the pairs' vectors."""
    rows = [
        [1, np.log(own), np.log(none + 1e-6), *_shape(reading)]
        for reading, own in zip(readings, own_R, strict=True)
    ]
    return np.hstack([rows, pairs_RE], dtype=np.float32)


def _shape(reading: Reading) -> list[float]:
    return [
        reading.form == WHETHER,
        reading.form == COUNT or bool(reading.ranking),
        reading.form != WHETHER and bool(reading.conditions),
        len(reading.hops),
        sum(not hop.forward for hop in reading.hops),
    ]


class Reranker(NamedTuple):
    pair_model: str
    weights_F: Floats

    def probabilities(self, features_RF: Floats) -> Floats:
        """That of no reading, and then each reading's."""
        return np.asarray(softmax([0, *np.vecdot(features_RF, self.weights_F)]), np.float32)
