"""The text models, which are all of BERT's family: MiniLM, MPNet and DeBERTa.

B texts of L tokens each, T = BL, H heads, D the width, E a head's width, R = 2L - 1 distances.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tokenizers import Tokenizer

from kgvqa.pretrained.int8.runtime import OnnxTextNetwork
from kgvqa.pretrained.int8.weights import PublishedWeights
from retrieval.cache import chunks
from retrieval.encoders.pairs import LAYERS
from retrieval.encoders.text import MAX_TOKENS, Floats

if TYPE_CHECKING:
    from kgvqa.pretrained.int8.graph import OnnxGraph, OnnxValue

_HEADS = 12
_TOKENS_PER_BATCH = 256  # a larger batch falls out of the processor's cache
_WORDS, _POSITIONS = (f"embeddings.{x}_embeddings.weight" for x in ("word", "position"))
_RELATIVE_BIAS = "encoder.relative_attention_bias.weight"


class OnnxSentences:
    """MiniLM or MPNet, with the mean of a text's tokens as its vector."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._network = OnnxTextNetwork(
            folder, mpnet if _RELATIVE_BIAS in PublishedWeights(folder) else minilm
        )

    def tokenizer(self) -> str:
        return (self._folder / "tokenizer.json").read_text(encoding="utf-8")

    def __call__(self, texts: Sequence[Sequence[int]]) -> Floats:
        def inputs(words_BLD: Floats) -> dict[str, np.ndarray]:
            return {"words": words_BLD, "places": np.arange(words_BLD.shape[1])}

        states = _states(self._network, texts, _WORDS, inputs)
        vectors = {n: states_LD.mean(0) for n, states_LD in states}
        return np.stack([vectors[n] for n in range(len(texts))])


class OnnxPairs:
    def __init__(self, folder: Path) -> None:
        self._network = OnnxTextNetwork(folder, deberta)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def __call__(self, texts: Sequence[Sequence[int]]) -> list[Floats]:
        def inputs(words_BLD: Floats) -> dict[str, np.ndarray]:
            count, length = words_BLD.shape[:2]
            offsets_LL = np.subtract.outer(np.arange(length), np.arange(length)) + length - 1
            return {
                "words": words_BLD,
                "distances": np.arange(1 - length, length) + MAX_TOKENS,
                "offsets": np.tile(offsets_LL, (count, _HEADS, 1, 1)),
            }

        states = dict(_states(self._network, texts, f"deberta.{_WORDS}", inputs))
        return [states[n] for n in range(len(texts))]


def _states(
    network: OnnxTextNetwork,
    texts: Sequence[Sequence[int]],
    table: str,
    inputs: Callable[[Floats], dict[str, np.ndarray]],
) -> Iterator[tuple[int, Floats]]:
    """Each text's number, and its outputs side by side.

    A batch has texts of one length, so nothing is padded and no text affects another.
    """

    def embedded(numbers: Sequence[int]) -> Floats:
        rows_TD = network.weights.rows(table, [token for n in numbers for token in texts[n]])
        return rows_TD.reshape(len(numbers), -1, rows_TD.shape[1])

    by_length = defaultdict(list)
    for number, ids in enumerate(texts):
        by_length[len(ids)].append(number)
    batches = [x for n, same in by_length.items() for x in chunks(same, _TOKENS_PER_BATCH // n)]
    results = network.map(inputs(embedded(numbers)) for numbers in batches)
    for numbers, outputs in zip(batches, results, strict=True):
        yield from zip(numbers, np.concatenate(outputs, -1), strict=True)


def minilm(graph: OnnxGraph) -> dict[str, OnnxValue]:
    def attend(name: str, project: Callable[[str], OnnxValue]) -> OnnxValue:
        qkv_BLD = (project(f"{name}.self.{x}") for x in ("query", "key", "value"))
        return graph.attention(*qkv_BLD, heads=_HEADS)

    added_LD = (
        graph.weights[_POSITIONS] + graph.weights["embeddings.token_type_embeddings.weight"][0]
    )
    words_BLD = graph.input("words") + graph.op("Gather", added_LD, graph.input("places", np.int64))
    return {"states": _layers(graph, words_BLD, "", attend, count=6, epsilon=1e-12)[-1]}


def mpnet(graph: OnnxGraph) -> dict[str, OnnxValue]:
    def attend(name: str, project: Callable[[str], OnnxValue]) -> OnnxValue:
        qkv_BLD = (project(f"{name}.attn.{x}") for x in "qkv")
        return graph.attention(*qkv_BLD, heads=_HEADS, bias_BHLL=bias_1HLL)

    ahead_LL = np.arange(MAX_TOKENS) - np.arange(MAX_TOKENS)[:, None]
    # Distances from 8 to 128 share eight buckets, on a logarithmic scale.
    far_LL = 8 + (2 * np.log2(np.abs(ahead_LL).clip(8) / 8)).astype(int)
    buckets_LL = np.where(np.abs(ahead_LL) < 8, np.abs(ahead_LL), far_LL) + 16 * (ahead_LL > 0)
    biases_1HLL = graph.weights[_RELATIVE_BIAS][buckets_LL].transpose(2, 0, 1)[None]
    places_L = graph.input("places", np.int64)
    bias_1HLL = graph.op("Gather", biases_1HLL, places_L, axis=2).then("Gather", places_L, axis=3)
    words_BLD = graph.input("words") + graph.op("Gather", graph.weights[_POSITIONS][2:], places_L)
    names = "attn.o", "LayerNorm"
    return {"states": _layers(graph, words_BLD, "", attend, 12, 1e-5, names)[-1]}


def deberta(graph: OnnxGraph) -> dict[str, OnnxValue]:
    """A token also attends by distance, from its query and to its key."""
    weights, epsilon, scale = graph.weights, 1e-7, (3 * 64) ** -0.5
    distances_R, offsets_BHLL = (graph.input(x, np.int64) for x in ("distances", "offsets"))
    table_RD = weights["deberta.encoder.rel_embeddings.weight"][256 - MAX_TOKENS : 256 + MAX_TOKENS]
    table_RD = table_RD - table_RD.mean(1, keepdims=True)
    table_RD /= np.sqrt(table_RD.var(1, keepdims=True) + epsilon)
    table_RD = table_RD * weights["deberta.encoder.LayerNorm.weight"]
    table_RD += weights["deberta.encoder.LayerNorm.bias"]

    def by_distance(tokens_BLD: OnnxValue, name: str) -> OnnxValue:
        projected_RD = table_RD @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]
        table_HER = scale * projected_RD.reshape(len(table_RD), _HEADS, -1).transpose(1, 2, 0)
        tokens_BHLE = tokens_BLD.reshape(0, 0, _HEADS, -1).transpose(0, 2, 1, 3)
        return tokens_BHLE @ graph.op("Gather", table_HER, distances_R, axis=2)

    def attend(name: str, project: Callable[[str], OnnxValue]) -> OnnxValue:
        names = [f"{name}.self.{x}_proj" for x in ("query", "key", "value")]
        queries_BLD, keys_BLD, values_BLD = map(project, names)
        from_BHLL = by_distance(queries_BLD, names[1]).then("GatherElements", offsets_BHLL, axis=3)
        to_BHRL = by_distance(keys_BLD, names[0]).transpose(0, 1, 3, 2)
        bias_BHLL = from_BHLL + to_BHRL.then("GatherElements", offsets_BHLL, axis=2)
        return graph.attention(
            queries_BLD, keys_BLD, values_BLD, heads=_HEADS, bias_BHLL=bias_BHLL, scale=scale
        )

    *_, before, last = _layers(graph, graph.input("words"), "deberta.", attend, LAYERS, epsilon)
    return {"before": before, "last": last}


def _layers(
    graph: OnnxGraph,
    words_BLD: OnnxValue,
    prefix: str,
    attend: Callable[[str, Callable[[str], OnnxValue]], OnnxValue],
    count: int,
    epsilon: float,
    output_names: tuple[str, str] = ("output.dense", "output.LayerNorm"),
) -> list[OnnxValue]:
    """Each one's states, as [B, L, D]."""

    def project(name: str) -> OnnxValue:
        return graph.linear(x_TD, name).then("Reshape", shape)

    shape, norm, states = words_BLD.then("Shape"), f"{prefix}embeddings.LayerNorm", []
    x_TD = graph.layer_norm(words_BLD.then("Flatten", axis=2), norm, epsilon)
    for name in (f"{prefix}encoder.layer.{n}" for n in range(count)):
        output, norm = (f"{name}.attention.{x}" for x in output_names)
        attended_TD = attend(f"{name}.attention", project).then("Flatten", axis=2)
        x_TD = graph.layer_norm(x_TD + graph.linear(attended_TD, output), norm, epsilon)
        wide_TF = graph.linear(x_TD, f"{name}.intermediate.dense").then("Gelu")
        x_TD = x_TD + graph.linear(wide_TF, f"{name}.output.dense")
        x_TD = graph.layer_norm(x_TD, f"{name}.output.LayerNorm", epsilon)
        states.append(x_TD.then("Reshape", shape))
    return states
