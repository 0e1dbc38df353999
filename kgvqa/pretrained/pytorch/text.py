"""Models of sentences and of pairs. B texts, L tokens, D the width."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from kgvqa.pretrained.pytorch.placement import frozen, require_words, weight_options
from retrieval.encoders.pairs import LAYERS
from retrieval.encoders.text import Floats
from supervqa.hardware import best_device

_TOKENS_PER_BATCH = 2048
_TOKENS_PER_PASS = 40


class TorchSentences:
    def __init__(self, folder: Path) -> None:
        from sentence_transformers import SentenceTransformer

        self._model = SentenceTransformer(
            str(folder),
            device=str(best_device()),
            model_kwargs=weight_options(),
            local_files_only=True,
        ).eval()
        require_words(self._model.tokenizer)

    def tokenizer(self) -> str:
        return str(self._model.tokenizer.backend_tokenizer.to_str())

    @torch.inference_mode()
    def __call__(self, texts: Sequence[list[int]]) -> Floats:
        model = self._model
        order = sorted(range(len(texts)), key=lambda index: -len(texts[index]))
        vectors = [
            model(_padded(batch, model.tokenizer.pad_token_id, model))["sentence_embedding"].float()
            for batch in _batches([texts[index] for index in order])
        ]
        return torch.cat(vectors).cpu().numpy()[np.argsort(order)]


class TorchPairs:
    def __init__(self, folder: Path) -> None:
        tokenizer = require_words(AutoTokenizer.from_pretrained(folder))
        self.tokenizer: Tokenizer = tokenizer.backend_tokenizer
        self._padding = tokenizer.pad_token_id
        options: dict[str, Any] = weight_options() | {
            "dtype": "float32",
            "num_hidden_layers": LAYERS,
        }
        self._model = frozen(AutoModel.from_pretrained(folder, **options))

    @torch.inference_mode()
    def __call__(self, texts: Sequence[list[int]]) -> list[Floats]:
        inputs = _padded(texts, self._padding, self._model)
        layers = self._model(**inputs, output_hidden_states=True).hidden_states
        states_BLD = torch.cat(layers[-2:], -1).cpu().numpy()
        return [each[: len(ids)] for each, ids in zip(states_BLD, texts, strict=True)]


def _padded(texts: Sequence[list[int]], padding: int, model: Any) -> dict[str, Tensor]:
    length = max(map(len, texts))
    ids_BL = torch.tensor([ids + [padding] * (length - len(ids)) for ids in texts])
    mask_BL = torch.arange(length) < torch.tensor(list(map(len, texts)))[:, None]
    return {"input_ids": ids_BL.to(model.device), "attention_mask": mask_BL.long().to(model.device)}


def _batches(longest_first: Sequence[list[int]]) -> Iterator[list[list[int]]]:
    """Shorter texts join a batch only while their padding costs less than another pass."""
    batch: list[list[int]] = []
    padding = 0
    for length, same in groupby(longest_first, len):
        texts = list(same)
        padding += len(texts) * (len(batch[0]) - length) if batch else 0
        if padding > _TOKENS_PER_PASS:
            yield batch
            batch, padding = [], 0
        for ids in texts:
            if batch and len(batch) * len(batch[0]) >= _TOKENS_PER_BATCH:
                yield batch
                batch = []
            batch.append(ids)
    yield batch
