"""Which of some hundreds of common attributes a text is about, such as a price or a last service.

`benchmarks/fit_queries.py` fits the classifier. Two texts of one topic need not share a word, and
two that share most of theirs may differ in topic.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from retrieval.encoders.text import Floats

TRADE, RECORD, GENERAL, PICTURE = range(4)
"""The scopes. Only a table knows a thing's record, and of anything at all, what it trades for."""


class Topics(NamedTuple):
    """T topics, E the text model's width."""

    weights_TE: Floats
    biases_T: Floats
    centres_TE: Floats
    values_TE: Floats
    """Where a topic's values lie, such as the names of cities. Zero if that is not known."""
    scopes_T: Floats
    word_counts: Mapping[str, tuple[int, int]]
    """By stem: how many topics have it in a question, and how many in a name."""

    def of(self, vectors_NE: Floats) -> Floats:
        return np.asarray(softmax(vectors_NE @ self.weights_TE.T + self.biases_T, -1), np.float32)

    def scopes(self, topics_T: Floats) -> list[float]:
        return np.bincount(self.scopes_T.astype(int), topics_T, PICTURE + 1).tolist()
