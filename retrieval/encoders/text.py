"""Text vectors from a sentence-transformers model, cached by model and text."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from retrieval.cache import Cache, chunks, digest

Floats = NDArray[np.float32]

MAX_TOKENS = 128
MAX_RECENT = 2**18
"""Vectors kept in memory: 250 MB of the small model's."""

_PIECES_PER_ENTRY = 1024
_MANY = 1024


class Encoder(Protocol):
    identity: str

    def encode(self, texts: Sequence[str], description: str = ...) -> Floats: ...


class TextNetwork(Protocol):
    def tokenizer(self) -> str:
        """As JSON."""

    def __call__(self, texts: Sequence[list[int]]) -> Floats:
        """A vector for each one's tokens."""


class TextEncoder:
    """`load` is called only when a vector is not in the cache; `identity` names the model there.

    Without `cache_texts`, only the model's own tables are cached. Threads may share one.
    """

    def __init__(
        self,
        identity: str,
        load: Callable[[], TextNetwork],
        cache: Cache,
        cache_texts: bool = True,
    ) -> None:
        self.caches_texts = cache_texts
        self._known: dict[str, bytes] = {}
        self._recent: dict[str, bytes] = {}
        self.identity = identity
        self._load = load
        self._cache = cache

    def encode(self, texts: Sequence[str], description: str = "Encoding text") -> Floats:
        """One unit vector for each of `texts` (not empty)."""
        if len(texts) > MAX_RECENT or (self.caches_texts and len(texts) > _MANY):
            return vectors_of(self._encode(texts, description))
        # Questions share most of their labels, concepts and facts.
        if len(self._recent) > len(self._known) + MAX_RECENT:
            # Not the oldest half, which a long list that is asked again would need first.
            self._recent = dict(islice(self._recent.copy().items(), 0, None, 2)) | self._known
        recent = self._recent
        if missing := [text for text in dict.fromkeys(texts) if text not in recent]:
            recent.update(zip(missing, self._encode(missing, description), strict=True))
        return vectors_of([recent[text] for text in texts])

    def learn(self, texts: Sequence[str], vectors_TE: Floats) -> None:
        """Keep vectors that this model has given before."""
        self._known.update(zip(texts, map(bytes, vectors_TE.astype(np.float16)), strict=True))
        self._recent.update(self._known)

    def _encode(self, texts: Sequence[str], description: str) -> list[bytes]:
        def compute(texts: Sequence[str]) -> list[bytes]:
            tokens = [each.ids for each in self._tokenizer.encode_batch_fast(texts)]
            return list(map(bytes, self._embed(tokens)))

        if not self.caches_texts:
            return compute(texts)
        return self._cache.fill(
            texts,
            lambda text: digest(self.identity, text),
            compute,
            chunk=4096,
            description=description,
        )

    def pieces(self, texts: Sequence[str]) -> list[tuple[int, ...]]:
        encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        # The garbage collector soon stops following a tuple of numbers, but never a list.
        return [tuple(encoding.ids) for encoding in encodings]

    def piece_vectors(self) -> Floats:
        """The vector of each word piece of the model's vocabulary, read as a whole text."""
        count = self._tokenizer.get_vocab_size()

        def compute(blocks: list[Sequence[int]]) -> list[bytes]:
            frame = self._tokenizer.encode("a")
            slots = list(zip(frame.ids, frame.special_tokens_mask, strict=True))
            framed = (
                [[i if fixed else piece for i, fixed in slots] for piece in b] for b in blocks
            )
            return [self._embed(texts).tobytes() for texts in framed]

        blocks = self._cache.fill(
            list(chunks(range(count), _PIECES_PER_ENTRY)),
            lambda block: digest(self.identity, block[0], block[-1]),
            compute,
            chunk=1,
            description="Indexing word pieces (once)",
        )
        return np.frombuffer(b"".join(blocks), np.float16).reshape(count, -1).astype(np.float32)

    @cached_property
    def _network(self) -> TextNetwork:
        return self._load()

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        # Cached too, so that text met before needs no model.
        [stored] = self._cache.fill(
            [self.identity],
            digest,
            lambda _: [self._network.tokenizer().encode()],
            chunk=1,
            description="Loading the tokenizer",
        )
        tokenizer = Tokenizer.from_buffer(stored)
        tokenizer.no_padding()
        tokenizer.enable_truncation(MAX_TOKENS)
        return tokenizer

    def _embed(self, texts: list[list[int]]) -> NDArray[np.float16]:
        return unit_rows(self._network(texts))


def unit_rows(vectors: np.ndarray) -> NDArray[np.float16]:
    vectors = vectors.astype(np.float32, copy=False)
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
    return np.asarray(vectors / lengths, np.float16)


def vectors_of(rows: Sequence[bytes]) -> Floats:
    """From half-precision rows, as caches keep them."""
    return np.frombuffer(b"".join(rows), np.float16).reshape(len(rows), -1).astype(np.float32)
