"""What a model is given."""

from typing import NamedTuple

from torch import Tensor


class Batch(NamedTuple):
    """B questions, N regions, L words, K paths, F region width, E text vector width.

    Real items come first along N, L and K, and regions are sorted by confidence.
    """

    regions_BNF: Tensor
    """Each region's first E values are the text vector of its label."""
    real_regions_BN: Tensor
    words_BLE: Tensor
    real_words_BL: Tensor
    question_BE: Tensor
    paths_BKE: Tensor
    real_paths_BK: Tensor
    path_concepts_BK2E: Tensor
    """The two ends of the fact in which each path reaches the picture."""
