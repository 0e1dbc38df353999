"""A question read beside a sentence, by the lower layers of an entailment model."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from retrieval.cache import chunks
from retrieval.encoders.text import Floats

LAYERS = 5
"""Later layers know only the model's own three labels."""

_MAX_TOKENS, _PAIRS_PER_BATCH = 128, 32


class PairEncoder:
    """`load` gives the tokenizer and the model, and is called at the first use."""

    def __init__(self, load: Callable[[], tuple[Any, Any]]) -> None:
        self._load = load

    def encode(self, pairs: Sequence[tuple[str, str]]) -> Floats:
        """For each sentence and question, the mean of the question's tokens in two layers."""
        return np.concatenate(list(map(self._batch, chunks(pairs, _PAIRS_PER_BATCH))))

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        return self._load()

    def _batch(self, pairs: Sequence[tuple[str, str]]) -> Floats:
        import torch

        tokenizer, model = self._loaded
        tokens = tokenizer(
            list(pairs), padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt"
        )
        asks_BL1 = torch.tensor(
            [[[part == 1] for part in tokens.sequence_ids(n)] for n in range(len(pairs))]
        )
        with torch.inference_mode():
            layers = model(**tokens.to(model.device), output_hidden_states=True).hidden_states
        states_BLE = torch.cat(layers[-2:], -1).float().cpu()
        means_BE: Floats = ((states_BLE * asks_BL1).sum(1) / asks_BL1.sum(1).clamp(min=1)).numpy()
        return means_BE
