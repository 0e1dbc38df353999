"""All that is fitted, in one file. `benchmarks/fit_queries.py` writes it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from scipy.special import expit, logit
from torch import nn

from retrieval.encoders.text import Floats
from retrieval.queries.features import ReadingFeatures
from retrieval.queries.ranker import ReadingBatch, ReadingRanker
from retrieval.queries.reranker import Reranker
from retrieval.queries.topics import Topics

FILE = Path(__file__).with_name("model.safetensors")


class QueryModel(NamedTuple):
    text_model: str
    """The sentence encoder that it was fitted with, and must be used with."""
    topics: Topics
    rankers: Sequence[ReadingRanker]
    reranker: Reranker | None = None
    calibration: tuple[float, float] = (1, 0)
    """Platt's slope and bias."""

    def probabilities(self, features: ReadingFeatures) -> Floats:
        """That of no reading, and then each reading's."""
        batch = ReadingBatch.of([features])
        with torch.inference_mode():
            return torch.cat([each(batch) for each in self.rankers]).softmax(1).mean(0).numpy()

    def calibrated(self, probability: float) -> float:
        slope, bias = self.calibration
        return float(expit(slope * logit(np.clip(probability, 1e-3, 1 - 1e-3)) + bias))

    def save(self, file: Path = FILE) -> None:
        assert self.reranker
        *arrays, word_counts = self.topics
        tensors = dict(zip(Topics._fields, map(torch.as_tensor, arrays), strict=False))
        tensors |= nn.ModuleList(self.rankers).state_dict()
        settings = {
            "text_model": self.text_model,
            "pair_model": self.reranker.pair_model,
            "calibration": self.calibration,
            "widths": [each.widths for each in self.rankers],
            "word_counts": word_counts,
        }
        halves = {name: each.half().contiguous() for name, each in tensors.items()}
        save_file(
            halves | {"reranker": torch.as_tensor(self.reranker.weights_F)},
            file,
            {"settings": json.dumps(settings)},
        )

    @classmethod
    def load(cls, file: Path = FILE) -> Self:
        with safe_open(file, "pt") as stored:
            settings, names = json.loads(stored.metadata()["settings"]), stored.keys()
            tensors = {name: stored.get_tensor(name).float() for name in names}
        arrays = {name: tensors.pop(name).numpy() for name in Topics._fields[:-1]}
        reranker = Reranker(settings["pair_model"], tensors.pop("reranker").numpy())
        with torch.random.fork_rng([]):
            rankers = [ReadingRanker(widths) for widths in settings["widths"]]
        nn.ModuleList(rankers).load_state_dict(tensors)
        topics = Topics(**arrays, word_counts=settings["word_counts"])
        return cls(
            settings["text_model"], topics, rankers, reranker, tuple(settings["calibration"])
        )
