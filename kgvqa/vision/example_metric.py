"""How far a photo is from each thing, once the ways in which one thing's photos differ are shrunk.

It is Mahalanobis' distance to the mean of a thing's examples, by a regularised covariance.
N examples, A views of each, T things, Q photos, R residuals, D the vectors' width.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from retrieval.encoders.text import Floats

NEIGHBOURS = 48

_SHRINKAGE = 1e-3
_MOST_RESIDUALS = 1000

Numbers = NDArray[np.intp]


def means_by(owners_N: Numbers, vectors_ND: Floats) -> Floats:
    shares_N = (1 / np.bincount(owners_N)[owners_N]).astype(np.float32)
    return np.asarray(csr_array((shares_N, (owners_N, np.arange(len(owners_N))))) @ vectors_ND)


class ExampleMetric:
    def __init__(self, views_NAD: Floats, owners_N: Numbers) -> None:
        self.counts_T, means_TD = np.bincount(owners_N), means_by(owners_N, views_NAD.mean(1))
        # Things with more examples say more about how photos differ.
        rows = np.lexsort([owners_N, -self.counts_T[owners_N].clip(max=5)])
        rows = rows[: _MOST_RESIDUALS // views_NAD.shape[1]]
        residuals_RD = np.concatenate(views_NAD[rows] - means_TD[owners_N[rows], None])
        variances_R, weights_RR = np.linalg.eigh(residuals_RD @ residuals_RD.T)
        variances_R = variances_R.clip(1e-6)
        floor = _SHRINKAGE * variances_R.sum()
        self._axes_RD = weights_RR.T @ residuals_RD / np.sqrt(variances_R)[:, None]
        self._losses_R = 1 - np.sqrt(floor / (variances_R + floor))
        self._means_TD = self.whitened(means_TD)
        self._lengths_T = np.vecdot(self._means_TD, self._means_TD)

    def whitened(self, vectors: Floats) -> Floats:
        return np.asarray(vectors - (vectors @ self._axes_RD.T * self._losses_R) @ self._axes_RD)

    def distances(self, whitened_QD: Floats) -> Floats:
        """[Q, T] squares, allowing for the error in a mean of few examples."""
        lengths_Q1 = np.vecdot(whitened_QD, whitened_QD)[:, None]
        squares_QT = lengths_Q1 + self._lengths_T - 2 * whitened_QD @ self._means_TD.T
        return np.asarray(squares_QT.clip(0) / (1 + 1 / self.counts_T), np.float32)

    def distances_among(self, whitened_D: Floats, things: Numbers) -> Floats:
        """Only in the directions that tell these things apart, where an unknown one stands out."""
        means_KD = self._means_TD[things]
        gaps_KK = (whitened_D - means_KD) @ np.linalg.qr(means_KD.T).Q
        return np.asarray(np.square(gaps_KK).sum(1) / (1 + 1 / self.counts_T[things]), np.float32)
