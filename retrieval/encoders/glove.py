"""Text vectors from a GloVe file, for the Neural State Machine as it was published."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager

import numpy as np

from kg.errors import KgvqaError
from retrieval.cache import Cache, digest
from retrieval.encoders.text import Floats

_ABSENT = b"absent"


class GloveEncoder:
    """A text's vector is the mean of its words', at unit length. Unknown words count for nothing.

    The file is read only for words that the cache lacks.
    """

    def __init__(
        self,
        identity: str,
        lines: Callable[[], AbstractContextManager[Iterable[bytes]]],
        cache: Cache,
    ) -> None:
        self.identity, self._lines, self._cache = identity, lines, cache

    def encode(self, texts: Sequence[str], description: str = "") -> Floats:
        split = [re.findall(r"\w+", text.lower()) for text in texts]
        words = list(dict.fromkeys(["the", *(word for each in split for word in each)]))
        rows = self._cache.fill(
            words, lambda word: digest(self.identity, word), self._read, chunk=2**20, description=""
        )
        found = {
            w: np.frombuffer(r, np.float32)
            for w, r in zip(words, rows, strict=True)
            if r != _ABSENT
        }
        if "the" not in found or len({len(vector) for vector in found.values()}) > 1:
            raise self._fault()
        zeros = np.zeros_like(found["the"])
        sums_TE = np.array(
            [sum((found.get(word, zeros) for word in each), zeros) for each in split]
        )
        unit_TE: Floats = sums_TE / np.linalg.norm(sums_TE, axis=1, keepdims=True).clip(1e-9)
        return unit_TE

    def _read(self, words: list[str]) -> list[bytes]:
        found = dict.fromkeys((word.encode() for word in words), _ABSENT)
        with self._lines() as lines:
            for line in lines:
                word, _, numbers = line.partition(b" ")
                # A few entries are several words, and are not their first word's.
                if found.get(word) is _ABSENT and re.match(rb"-?\d", numbers):
                    try:
                        found[word] = np.array(numbers.split(), np.float32).tobytes()
                    except ValueError as error:
                        raise self._fault() from error
        return list(found.values())

    def _fault(self) -> KgvqaError:
        return KgvqaError(
            f"{self.identity.rpartition('@')[0]} is not a whole English GloVe file. Give --glove a "
            "text file with a word and its numbers on each line, unzipped or gzipped."
        )
