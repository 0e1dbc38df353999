"""A model's published weights, as NumPy arrays."""

from collections.abc import Sequence
from pathlib import Path

import ml_dtypes  # noqa: F401 (it gives NumPy bfloat16)
import numpy as np
from safetensors import safe_open

from retrieval.encoders.text import Floats


class PublishedWeights:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "model.safetensors"
        self._file = safe_open(self._path, "numpy")
        self._names = set(self._file.keys())

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Floats:
        # Opened for each, or all that has been read of the file would stay in memory.
        return np.asarray(safe_open(self._path, "numpy").get_tensor(name), np.float32)

    def rows(self, name: str, numbers: Sequence[int]) -> Floats:
        """Of an embedding table, which is too large to be copied for the few that are needed."""
        table, (distinct, places) = self._file.get_slice(name), np.unique(numbers, False, True)
        rows = np.concatenate([table[n : n + 1] for n in distinct.tolist()])
        return np.asarray(rows[places], np.float32)
