"""A question read beside a sentence, by the lower layers of an entailment model."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
from tokenizers import Tokenizer

from retrieval.cache import chunks
from retrieval.encoders.text import MAX_TOKENS, Floats

LAYERS = 5
"""Later layers know only the model's own three labels."""

_PAIRS_PER_BATCH = 32


class PairNetwork(Protocol):
    tokenizer: Tokenizer

    def __call__(self, texts: Sequence[list[int]]) -> list[Floats]:
        """For each, its tokens' states in the last two of `LAYERS`, side by side."""


class PairEncoder:
    """`load` is called at the first use."""

    def __init__(self, load: Callable[[], PairNetwork]) -> None:
        self._load = load

    def encode(self, pairs: Sequence[tuple[str, str]]) -> Floats:
        """For each sentence and question, the mean of the question's tokens in two layers."""
        means = []
        for batch in chunks(self._network.tokenizer.encode_batch(pairs), _PAIRS_PER_BATCH):
            for tokens, states_LE in zip(batch, self._network([x.ids for x in batch]), strict=True):
                asked_LE = states_LE[[part == 1 for part in tokens.sequence_ids]]
                means.append(asked_LE.sum(0) / max(len(asked_LE), 1))
        return np.stack(means)

    @cached_property
    def _network(self) -> PairNetwork:
        network = self._load()
        network.tokenizer.no_padding()
        network.tokenizer.enable_truncation(MAX_TOKENS)
        return network
