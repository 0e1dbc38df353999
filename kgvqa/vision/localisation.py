"""Where in a photo the user's things may be, by how like their examples its patches are.

P patches, S the side of their grid, T things, V the model's width.
"""

import math
from collections.abc import Iterator

import numpy as np

from ingest.detections import Box
from kgvqa.vision.boxes import scaled
from retrieval.encoders.text import Floats

MAX_REGIONS = 9

_WINDOW, _SMALLEST = 3, 2
_LEAST_PEAK = 0.16
_MOST_THINGS = 64
_EDGE = 0.45
_TAKEN = -0.2


def likely_regions(patches_PV: Floats, things_TV: Floats) -> Iterator[Box]:
    """The likeliest first, in shares of the sides. A thing is a direction from the usual patch."""
    from scipy.ndimage import uniform_filter

    side = math.isqrt(len(patches_PV))
    heat_TP = things_TV @ patches_PV.T
    heat_TSS = heat_TP[np.argsort(-heat_TP.max(1))[:_MOST_THINGS]].reshape(-1, side, side)
    is_taken_SS = np.zeros((side, side), bool)
    for _ in range(MAX_REGIONS):
        free_TSS = np.where(is_taken_SS, _TAKEN, heat_TSS)
        peaks_T = uniform_filter(free_TSS, _WINDOW, mode="constant", axes=(1, 2)).max((1, 2))
        if peaks_T[thing := peaks_T.argmax()] < _LEAST_PEAK:
            return
        usual = np.quantile(heat_TSS[thing], 0.2)
        gains_SS = heat_TSS[thing] - usual - _EDGE * (peaks_T[thing] - usual)
        x1, y1, x2, y2 = corners = _best_rectangle(np.where(is_taken_SS, _TAKEN, gains_SS))
        is_taken_SS[y1:y2, x1:x2] = True
        yield scaled(corners, 1 / side, 1 / side)


def _best_rectangle(gains_SS: Floats) -> tuple[int, int, int, int]:
    """The one with the greatest sum."""
    table = np.pad(gains_SS.cumsum(0).cumsum(1), (1, 0))
    y1, y2, x1, x2 = np.ix_(*[range(len(table))] * 4)
    sums = table[y2, x2] - table[y1, x2] - table[y2, x1] + table[y1, x1]
    sums[(y2 - y1 < _SMALLEST) | (x2 - x1 < _SMALLEST)] = -np.inf
    top, bottom, left, right = map(int, np.unravel_index(sums.argmax(), sums.shape))
    return left, top, right, bottom
