"""What the default models make of common things' names, which is the same for everybody.

`benchmarks/ship_words.py` writes the file. T words, V the embedder's width.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save_file

from retrieval.encoders.text import Floats, unit_rows

FILE = Path(__file__).with_suffix(".safetensors")


class ShippedWords(NamedTuple):
    vectors: Mapping[str, NDArray[np.float16]]
    visibility: Mapping[str, float]
    """By concept, for those that a picture might show."""


@cache
def shipped_words(embedder: str) -> ShippedWords:
    """Empty for any embedder but the one that they are for."""
    with safe_open(FILE, "numpy") as file:
        about = file.metadata()
        if about["embedder"] != embedder:
            return ShippedWords({}, {})
        rounded_TV, steps_V, mean_V = map(file.get_tensor, ("rounded", "steps", "mean"))
    vectors = zip(json.loads(about["words"]), unit_rows(rounded_TV * steps_V + mean_V), strict=True)
    return ShippedWords(dict(vectors), json.loads(about["visibility"]))


def ship_words(
    embedder: str, words: Sequence[str], vectors_TV: Floats, visibility: Mapping[str, float]
) -> None:
    """A value takes one byte."""
    mean_V = vectors_TV.mean(0)
    steps_V = np.abs(vectors_TV - mean_V).max(0) / 127
    rounded_TV = np.rint((vectors_TV - mean_V) / steps_V).astype(np.int8)
    about = {"embedder": embedder, "words": json.dumps(words), "visibility": json.dumps(visibility)}
    save_file({"rounded": rounded_TV, "steps": steps_V, "mean": mean_V}, FILE, about)
