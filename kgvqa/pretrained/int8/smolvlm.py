"""SmolVLM-500M: a SigLIP tower, and a Llama that reads its patches.

N new tokens, K all tokens, L layers, D the width, E that of a token's keys, V the vocabulary.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image, Resampling
from tokenizers import Tokenizer

from kgvqa.pretrained.int8.runtime import OnnxNetwork
from kgvqa.pretrained.int8.siglip import PATCH, WIDTH, picture_tower
from kgvqa.pretrained.int8.weights import PublishedWeights
from retrieval.encoders.text import Floats

if TYPE_CHECKING:
    from kgvqa.pretrained.int8.graph import OnnxGraph, OnnxValue

_SIDE, _MERGED = 512, 4
_LAYERS, _HEADS, _KEY_HEADS, _HEAD_WIDTH, _EPSILON = 32, 15, 5, 64, 1e-5
_FREQUENCIES = 1e5 ** -np.linspace(0, 1, _HEAD_WIDTH // 2, False)
_WORDS = "model.text_model.embed_tokens.weight"
_START = 1
_BEFORE, _AFTER = "User:<fake_token_around_image><global-img>", "<fake_token_around_image>"


class SmolVlmNetwork:
    closing = "<end_of_utterance>\nAssistant:"

    def __init__(self, folder: Path) -> None:
        self._language = OnnxNetwork(folder, smolvlm_language)
        self._vision = OnnxNetwork(folder, smolvlm_vision)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._around = [self._words(self.tokenizer.encode(x).ids) for x in (_BEFORE, _AFTER)]

    def encode(self, image: Image) -> Floats:
        pixels = np.asarray(image.resize((_SIDE, _SIDE), Resampling.LANCZOS))
        patches_ND, start_L21E = self._vision(pixels=pixels)
        words_ND = np.concatenate([self._around[0], patches_ND, self._around[1]])
        count = 1 + len(words_ND)
        sees_NK = np.tri(count, dtype=bool)[1:]
        _, all_L2KE = self._read(start_L21E, words_ND, range(1, count), sees_NK, 1)
        return all_L2KE

    def reader(self, past_L2KE: Floats) -> Callable[..., Floats]:
        def read(
            ids: Sequence[int], positions: Sequence[int], sees_NK: NDArray[np.bool_], kept: int
        ) -> Floats:
            nonlocal past_L2KE
            logits_NV, past_L2KE = self._read(past_L2KE, self._words(ids), positions, sees_NK, kept)
            return logits_NV

        return read

    def _words(self, ids: Sequence[int]) -> Floats:
        return self._language.weights.rows(_WORDS, ids)

    def _read(
        self,
        past_L2KE: Floats,
        words_ND: Floats,
        positions: Sequence[int],
        sees_NK: NDArray[np.bool_],
        kept: int,
    ) -> tuple[Floats, Floats]:
        angles = np.outer(positions, _FREQUENCIES)[None]
        logits_NV, all_L2KE = self._language(
            words=words_ND,
            cos=np.cos(angles).astype(np.float32),
            sin=np.sin(angles).astype(np.float32),
            sees=sees_NK,
            past=past_L2KE,
            kept=np.arange(-kept, 0),
        )
        return logits_NV, all_L2KE


def smolvlm_vision(graph: OnnxGraph) -> dict[str, OnnxValue]:
    count = _SIDE // PATCH // _MERGED
    _, patches_PD = picture_tower(graph, "model.vision_model", _SIDE)
    squares = patches_PD.reshape(count, _MERGED, count, _MERGED * WIDTH).transpose(0, 2, 1, 3)
    projection = "model.connector.modality_projection.proj"
    return {
        "patches": graph.linear(squares.reshape(count**2, -1), projection, exact=True),
        "start": graph.op("Identity", _start_token(graph.weights)),
    }


def smolvlm_language(graph: OnnxGraph) -> dict[str, OnnxValue]:
    def normed(x: OnnxValue, name: str) -> OnnxValue:
        return x.then("RMSNormalization", graph.weights[f"{name}.weight"], epsilon=_EPSILON)

    x_ND, past_L2KE, sees_NK = graph.input("words"), graph.input("past"), graph.input("sees", bool)
    angles, stored = (graph.input("cos"), graph.input("sin")), []
    for number in range(_LAYERS):
        name = f"model.text_model.layers.{number}"
        normed_ND = normed(x_ND, f"{name}.input_layernorm")
        queries_1ND, keys_1NE, values_1NE = (
            graph.linear(normed_ND, f"{name}.self_attn.{x}_proj").then("Unsqueeze", [0])
            for x in "qkv"
        )
        queries_1ND = queries_1ND.then("RotaryEmbedding", *angles, num_heads=_HEADS)
        keys_1NE = keys_1NE.then("RotaryEmbedding", *angles, num_heads=_KEY_HEADS)
        for row, new_1NE in enumerate((keys_1NE, values_1NE), 2 * number):
            old_1KE = past_L2KE.reshape(2 * _LAYERS, -1, _KEY_HEADS * _HEAD_WIDTH)
            stored.append(old_1KE.then("Gather", [row]).then("Concat", new_1NE, axis=1))
        heads = {"q_num_heads": _HEADS, "kv_num_heads": _KEY_HEADS}
        read_ND = queries_1ND.then("Attention", *stored[-2:], sees_NK, **heads).then("Squeeze", [0])
        x_ND += graph.linear(read_ND, f"{name}.self_attn.o_proj")
        normed_ND = normed(x_ND, f"{name}.post_attention_layernorm")
        gate, up = (graph.linear(normed_ND, f"{name}.mlp.{x}_proj") for x in ("gate", "up"))
        gated = gate.then("com.microsoft.QuickGelu", alpha=1.0) * up  # with that alpha, SiLU
        x_ND += graph.linear(gated, f"{name}.mlp.down_proj")
    kept_ND = normed(x_ND.then("Gather", graph.input("kept", np.int64)), "model.text_model.norm")
    all_L2KE = graph.op("Concat", *stored, axis=0).reshape(_LAYERS, 2, -1, _KEY_HEADS * _HEAD_WIDTH)
    return {"logits": graph.linear(kept_ND, "lm_head"), "all": all_L2KE}


def _start_token(weights: PublishedWeights) -> Floats:
    """The keys and values of a chat's first token, in float32.

    Every token attends to it, and its states are too extreme for int8. It attends only to itself.
    """

    def through(name: str, x: Floats) -> Floats:
        return np.asarray(weights[f"{layer}.{name}_proj.weight"] @ x)

    def normed(name: str) -> Floats:
        gain = weights[f"{layer}.{name}_layernorm.weight"]
        return np.asarray(gain * x_D / np.sqrt(np.square(x_D).mean() + _EPSILON))

    [x_D], stored = weights.rows(_WORDS, [_START]), []
    for layer in (f"model.text_model.layers.{n}" for n in range(_LAYERS)):  # noqa: B007
        stored.append([through(f"self_attn.{x}", normed("input")) for x in "kv"])
        read_D = stored[-1][1].reshape(_KEY_HEADS, -1).repeat(_HEADS // _KEY_HEADS, 0).ravel()
        x_D = x_D + through("self_attn.o", read_D)
        gate, up = (through(f"mlp.{x}", normed("post_attention")) for x in ("gate", "up"))
        x_D = x_D + through("mlp.down", gate * (1 + np.tanh(gate / 2)) / 2 * up)
    return np.array(stored)[:, :, None]
