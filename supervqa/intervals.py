"""The 95% bootstrap interval of a mean score. Questions about one picture are drawn together."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

import numpy as np

_RESAMPLES = 2000
_COUNTS_AT_ONCE = 2**22

Weighted = tuple[Hashable, float, float]
"""A question's picture, its score (or the difference of two), and its weight in the mean."""


def interval(questions: Iterable[Weighted]) -> list[float] | None:
    """The two ends, in percent. One picture alone says nothing of the spread."""
    pictures: dict[Hashable, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for picture, score, weight in questions:
        pictures[picture][0] += weight * score
        pictures[picture][1] += weight
    if len(pictures) < 2:
        return None
    # Pictures with equal sums are interchangeable, so only the count of each kind is drawn.
    kinds = sorted(Counter((round(a, 12), round(b, 12)) for a, b in pictures.values()).items())
    sums_K2 = np.array([sums for sums, _ in kinds])
    shares_K = np.array([count for _, count in kinds]) / len(pictures)
    chance, at_once = np.random.default_rng(0), max(1, _COUNTS_AT_ONCE // len(kinds))
    drawn_R2 = np.concatenate(
        [
            chance.multinomial(len(pictures), shares_K, min(at_once, _RESAMPLES - done)) @ sums_K2
            for done in range(0, _RESAMPLES, at_once)
        ]
    )
    ends_2 = np.percentile(100 * drawn_R2[:, 0] / drawn_R2[:, 1], [2.5, 97.5])
    return [round(float(end), 2) for end in ends_2]
