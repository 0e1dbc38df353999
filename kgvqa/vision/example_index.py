"""Which of the user's things an appearance is, if any. `benchmarks/fit_recognition.py` fits it.

N examples, T things, K shortlisted things, Q photos, V the model's width, D = 2V, F features.
"""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from kgvqa.vision.example_metric import NEIGHBOURS, ExampleMetric, Numbers, means_by
from retrieval.encoders.text import Floats

FITTED = Path(__file__).with_name("recognition.json")
POOLED, MIDDLE, PATCHES, CENTRE_POOLED, CENTRE_MIDDLE, NAME = EXAMPLE_ROWS = range(6)
"""An example's vectors: its appearance, two of its centre's, and its name's."""

_MIDDLE_WEIGHT = 1.4
_SHORTLIST, _MOST_HELD_OUT = 12, 100
_USUAL_DISTANCES, _PRIOR_PHOTOS = (0.13, 0.02), 4
_LIKE_ITS_NAME, _NAME_SLOPE = 0.09, 100


class Shortlist(NamedTuple):
    things_K: Numbers
    nearest_K: Numbers
    """Of each thing's examples."""
    features_KF: Floats


class Ranked(NamedTuple):
    things: list[str]
    """The likeliest first."""
    probabilities: list[float]
    """What they lack to one is the chance that it is none of the things. All are zero
    for a photo that is plainly of something else."""
    nearest: int
    """The number of the first thing's nearest example."""


@cache
def fitted() -> dict[str, Any]:
    return dict(json.loads(FITTED.read_bytes()))


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-6))


def _view(rows: np.ndarray, first: int = POOLED) -> Floats:
    """Of an appearance or of examples: the pooled vector at `first`, and the middle one."""
    parts = rows[..., first, :], _MIDDLE_WEIGHT * rows[..., first + 1, :].astype(np.float32)
    return np.concatenate(parts, -1, dtype=np.float32)


class ExampleIndex:
    def __init__(self, names: Sequence[str], examples_N6V: np.ndarray) -> None:
        things, self._owners_N = np.unique(names, return_inverse=True)
        self.things: list[str] = things.tolist()
        self._examples_N6V = examples_N6V
        self._metric = self._metric_of(np.arange(len(names)))
        self._pooled_TV, self.patches_TV, self._names_TV = (
            unit(means_by(self._owners_N, examples_N6V[:, row].astype(np.float32)))
            for row in (POOLED, PATCHES, NAME)
        )
        self._own_names_T = np.vecdot(self._pooled_TV, self._names_TV)
        # A part number says nothing of how its thing looks.
        self._trust_T = expit(_NAME_SLOPE * (self._own_names_T - _LIKE_ITS_NAME))
        self._usual_2 = self._usual_distances()

    def ranked(self, appearance_3V: Floats) -> Ranked:
        weights, listed = fitted(), self.shortlist(appearance_3V)
        shares_K = softmax(listed.features_KF @ weights["thing"])
        features_F = known_features(listed.features_KF, shares_K)
        is_related = features_F @ weights["related"] > 0
        known = expit(features_F @ weights["known"]) * is_related
        order = np.argsort(-shares_K, kind="stable")
        names = [self.things[n] for n in listed.things_K[order]]
        return Ranked(names, (known * shares_K[order]).tolist(), int(listed.nearest_K[order[0]]))

    def shortlist(self, appearance_3V: Floats) -> Shortlist:
        query_D, pooled_V, metric = _view(appearance_3V), appearance_3V[POOLED], self._metric
        distances_T = metric.distances((whitened_D := metric.whitened(query_D))[None])[0]
        neighbours = np.argsort(distances_T, kind="stable")[:NEIGHBOURS]
        among_K = metric.distances_among(whitened_D, neighbours)[:_SHORTLIST]
        things_K = neighbours[:_SHORTLIST]
        examples = [np.flatnonzero(self._owners_N == thing) for thing in things_K]
        gaps = [np.square(_view(self._examples_N6V[own]) - query_D).sum(1) for own in examples]
        trust_K, names_K = self._trust_T[things_K], self._names_TV[things_K] @ pooled_V
        features_KF = np.column_stack(
            [
                np.ones(len(things_K)),
                np.full(len(things_K), np.log(len(neighbours) / NEIGHBOURS)),
                np.log(distances_T[things_K] / self._usual_2[0] + 0.1),
                np.log(among_K / self._usual_2[1] + 0.1),
                np.log([gap.min() + 0.02 for gap in gaps]),
                10 * (self._pooled_TV[things_K] @ pooled_V - 0.8),
                30 * trust_K * (names_K - _LIKE_ITS_NAME),
                30 * trust_K * (names_K - self._own_names_T[things_K]),
            ]
        )
        nearest_K = np.array([own[gap.argmin()] for own, gap in zip(examples, gaps, strict=True)])
        is_single_K1 = metric.counts_T[things_K, None] == 1
        both_KF = np.hstack([features_KF, features_KF * is_single_K1], dtype=np.float32)
        return Shortlist(things_K, nearest_K, both_KF)

    def confusions(self, things: Collection[str], rounds: int) -> Counter[tuple[str, str]]:
        """How often one of their photos that is left out is taken for another thing, by pair."""
        found, chosen = Counter[tuple[str, str]](), np.isin(self.things, list(things))
        for turn in range(rounds):
            if len(rows_Q := self._turns(turn, chosen)):
                metric, whitened_QD = self._without(rows_Q, np.arange(len(self._owners_N)))
                taken_Q = [metric.distances(each[None]).argmin() for each in whitened_QD]
                pairs = np.sort([self._owners_N[rows_Q], taken_Q], 0).T
                found.update((self.things[a], self.things[b]) for a, b in pairs if a != b)
        return found

    def _usual_distances(self) -> Floats:
        """How far a new photo of these things is, so that other domains need no other weights."""
        measured = [_USUAL_DISTANCES] * _PRIOR_PHOTOS
        if len(rows_Q := self._turns(0, True)[:_MOST_HELD_OUT]):
            owners_Q = self._owners_N[rows_Q]
            kept_N = np.flatnonzero(self._owners_N <= owners_Q.max())
            metric, whitened_QD = self._without(rows_Q, kept_N)
            for own, each_D, distances_T in zip(
                owners_Q, whitened_QD, metric.distances(whitened_QD), strict=True
            ):
                others = distances_T.argsort()
                neighbours = np.append(own, others[others != own][: NEIGHBOURS - 1])
                measured.append((distances_T[own], metric.distances_among(each_D, neighbours)[0]))
        return np.asarray(np.median(measured, 0).clip(1e-3), np.float32)

    def _turns(self, turn: int, is_chosen_T: Any) -> Numbers:
        """That example of each chosen thing that has several."""
        counts_T = self._metric.counts_T
        starts = (counts_T.cumsum() - counts_T)[is_chosen_T & (counts_T > max(turn, 1))]
        return np.asarray(self._owners_N.argsort(kind="stable")[starts + turn])

    def _without(self, rows_Q: Numbers, among: Numbers) -> tuple[ExampleMetric, Floats]:
        metric = self._metric_of(np.setdiff1d(among, rows_Q))
        return metric, metric.whitened(_view(self._examples_N6V[rows_Q]))

    def _metric_of(self, rows: Numbers) -> ExampleMetric:
        examples = self._examples_N6V[rows]
        views = np.stack([_view(examples), _view(examples, CENTRE_POOLED)], 1)
        return ExampleMetric(views, self._owners_N[rows])


def known_features(features_KF: Floats, shares_K: Floats) -> Floats:
    """What says whether it is any of the things: the likeliest one's features, and its lead."""
    return np.append(features_KF[shares_K.argmax()], np.log(1.01 - shares_K.max()))
