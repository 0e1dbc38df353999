"""The feature store: a file of half-precision rows, one for each region. Row 0 is padding."""

import hashlib
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from supervqa.errors import SuperVqaError
from supervqa.files import FEATURE_STORE_SUFFIX, commit

Halves = NDArray[np.float16]

_BYTES_EACH = 2
_MOST_MAPPED = 2**26


class FeatureStore:
    """Read through a memory map, of which only the pages that were read last stay mapped."""

    def __init__(self, path: Path, rows: int, width: int) -> None:
        self.path, self.rows, self.width = path, rows, width
        self.nbytes = rows * width * _BYTES_EACH
        self._mapped = 0

    def gather(self, rows: NDArray[np.integer]) -> Halves:
        memory, table_XF = self._map
        gathered: Halves = table_XF.take(rows, axis=0)
        self._mapped += gathered.nbytes
        if self._mapped > _MOST_MAPPED and hasattr(mmap, "MADV_DONTNEED"):
            # The system's file cache keeps them, and can give them up.
            self._mapped = 0
            memory.madvise(mmap.MADV_DONTNEED)
        return gathered

    @cached_property
    def _map(self) -> tuple[mmap.mmap, Halves]:
        if not self.path.is_file() or self.path.stat().st_size != self.nbytes:
            raise SuperVqaError(
                f"The feature store {self.path} is missing or cut short. Copy it again, or run "
                "`kgvqa ingest dataset` again to make it."
            )
        with self.path.open("rb") as file:
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return memory, np.frombuffer(memory, "<f2").reshape(self.rows, self.width)


class StoreWriter:
    def __init__(self, file: BinaryIO, folder: Path) -> None:
        self._file, self._folder = file, folder
        self._digest = hashlib.sha256()
        self._rows = self._width = 0

    def append(self, rows_XF: Halves) -> range:
        """Return the numbers that the rows get. All have the width of the first."""
        if not self._rows:
            self._width = rows_XF.shape[1]
            self._write(np.zeros((1, self._width), np.float16))
        self._write(rows_XF)
        return range(self._rows - len(rows_XF), self._rows)

    @property
    def store(self) -> FeatureStore:
        """Named after its content, so that data sets with the same features share it."""
        name = f"{self._digest.hexdigest()[:32]}-{self._width}{FEATURE_STORE_SUFFIX}"
        return FeatureStore(self._folder / name, self._rows, self._width)

    def _write(self, rows_XF: Halves) -> None:
        content = rows_XF.astype("<f2", copy=False).tobytes()
        self._digest.update(content)
        self._file.write(content)
        self._rows += len(rows_XF)


@contextmanager
def writing_store(folder: Path) -> Iterator[StoreWriter]:
    """The store appears if the block ends well. The caller holds a lock on the folder."""
    partial = folder / "store.partial"
    try:
        with partial.open("wb") as file:
            yield (writer := StoreWriter(file, folder))
        if writer.store.rows:
            commit(partial, writer.store.path)
    finally:
        partial.unlink(missing_ok=True)
