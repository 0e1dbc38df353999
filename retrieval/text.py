"""Text vectors from a sentence-transformers model, cached by model and text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from retrieval.cache import Cache, chunks, digest

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

Floats = NDArray[np.float32]

_MAX_TOKENS = 128
_TOKENS_PER_BATCH = 2048
_PIECES_PER_ENTRY = 1024


class TextEncoder:
    """`load` is called only when a vector is not in the cache; `identity` names the model there.

    Without `cache_texts`, only the model's own tables are cached.
    """

    def __init__(
        self,
        identity: str,
        load: Callable[[], SentenceTransformer],
        cache: Cache,
        cache_texts: bool = True,
    ) -> None:
        self._cache_texts = cache_texts
        self.identity = identity
        self._load = load
        self._cache = cache

    def encode(self, texts: Sequence[str], description: str = "Encoding text") -> Floats:
        """One unit vector for each of `texts` (not empty)."""

        def compute(texts: Sequence[str]) -> NDArray[np.float16]:
            return self._embed([each.ids for each in self._tokenizer.encode_batch_fast(texts)])

        if not self._cache_texts:
            return compute(texts).astype(np.float32)
        rows = self._cache.fill(
            texts,
            lambda text: digest(self.identity, text),
            lambda missing: (row.tobytes() for row in compute(missing)),
            chunk=4096,
            description=description,
        )
        return np.frombuffer(b"".join(rows), np.float16).reshape(len(rows), -1).astype(np.float32)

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
    def _model(self) -> SentenceTransformer:
        return self._load().eval()

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        # Cached too, so that text met before needs no model: importing one takes seconds.
        [stored] = self._cache.fill(
            [self.identity],
            digest,
            lambda _: [self._model.tokenizer.backend_tokenizer.to_str().encode()],
            chunk=1,
            description="Loading the tokenizer",
        )
        tokenizer = Tokenizer.from_buffer(stored)
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MAX_TOKENS)
        return tokenizer

    def _embed(self, texts: list[list[int]]) -> NDArray[np.float16]:
        import torch

        # Texts of one length need no padding, which would make a vector depend on its batch.
        by_length = defaultdict(list)
        for index, ids in enumerate(texts):
            by_length[len(ids)].append(index)
        order: list[int] = []
        vectors = []
        model = self._model
        with torch.inference_mode():
            for length, indices in by_length.items():
                for batch in chunks(indices, _TOKENS_PER_BATCH // max(length, 1)):
                    ids_BL = torch.tensor([texts[index] for index in batch], device=model.device)
                    features = {"input_ids": ids_BL, "attention_mask": torch.ones_like(ids_BL)}
                    vectors.append(model(features)["sentence_embedding"].float())
                    order += batch
            unit = torch.nn.functional.normalize(torch.cat(vectors), dim=-1)
        return unit.half().cpu().numpy()[np.argsort(order)]
