"""SigLIP's towers. SmolVLM has the same one for pictures.

B texts, L a text's tokens, P patches, T all tokens, R regions, D the width.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image, Resampling
from tokenizers import Encoding, Tokenizer

from kgvqa.pretrained.int8.runtime import OnnxNetwork, OnnxTextNetwork
from retrieval.cache import chunks
from retrieval.encoders.text import Floats

if TYPE_CHECKING:
    from kgvqa.pretrained.int8.graph import OnnxGraph, OnnxValue

WIDTH, PATCH = 768, 16
_SIDE, _TEXT_TOKENS = 224, 64
_LAYERS, _MIDDLE_LAYER, _HEADS, _EPSILON = 12, 9, 12, 1e-6
_TEXTS_PER_BATCH = 4
_WORDS = "text_model.embeddings.token_embedding.weight"


class PictureTower:
    patches_per_side = _SIDE // PATCH

    def __init__(self, folder: Path) -> None:
        self._network = OnnxNetwork(folder, siglip_pictures)

    def __call__(
        self, images: Sequence[Image], insides: Sequence[NDArray[np.bool_]]
    ) -> list[Sequence[Floats]]:
        return [
            self._network(
                pixels=np.asarray(image.resize((_SIDE, _SIDE), Resampling.BILINEAR)),
                mask=np.where(inside_RP, 0, -np.inf).astype(np.float32)[None, None],
            )
            for image, inside_RP in zip(images, insides, strict=True)
        ]


class TextTower:
    def __init__(self, folder: Path) -> None:
        self._network = OnnxTextNetwork(folder, siglip_texts)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.enable_truncation(_TEXT_TOKENS)
        self._tokenizer.enable_padding(pad_id=0, length=_TEXT_TOKENS)

    def __call__(self, texts: Sequence[str]) -> Floats:
        def inputs(batch: Sequence[Encoding]) -> dict[str, Floats]:
            words_TD = self._network.weights.rows(_WORDS, [x for each in batch for x in each.ids])
            return {"words": words_TD.reshape(len(batch), _TEXT_TOKENS, -1)}

        batches = chunks(self._tokenizer.encode_batch_fast(texts), _TEXTS_PER_BATCH)
        return np.concatenate(
            [pooled_BD for [pooled_BD] in self._network.map(map(inputs, batches))]
        )


def siglip_pictures(graph: OnnxGraph) -> dict[str, OnnxValue]:
    weights, head = graph.weights, "vision_model.head"
    middle_PD, patches_PD = picture_tower(graph, "vision_model", _SIDE)
    projections = zip(
        np.split(weights[f"{head}.attention.in_proj_weight"], 3),
        np.split(weights[f"{head}.attention.in_proj_bias"], 3),
        strict=True,
    )
    mask_11RP, (weight, bias) = graph.input("mask"), next(projections)
    shape = graph.op("Concat", [1], mask_11RP.then("Shape", start=2, end=3), [WIDTH], axis=0)
    probes_1RD = graph.op("Expand", weights[f"{head}.probe"] @ weight.T + bias, shape)
    rest = [(patches_PD @ weight.T + bias).reshape(1, -1, WIDTH) for weight, bias in projections]
    read_RD = graph.attention(probes_1RD, *rest, heads=_HEADS, bias_BHLL=mask_11RP)
    read_RD = graph.linear(read_RD.reshape(-1, WIDTH), f"{head}.attention.out_proj", exact=True)
    normed_RD = graph.layer_norm(read_RD, f"{head}.layernorm", _EPSILON)
    pooled_RD = read_RD + _mlp(graph, normed_RD, head, exact=True)
    return {"pooled": pooled_RD, "middle": middle_PD, "patches": patches_PD}


def siglip_texts(graph: OnnxGraph) -> dict[str, OnnxValue]:
    positions_LD = graph.weights["text_model.embeddings.position_embedding.weight"]
    x_TD = (graph.input("words") + positions_LD).reshape(-1, WIDTH)
    for number in range(_LAYERS):
        x_TD = _attended(graph, x_TD, name := f"text_model.encoder.layers.{number}", _TEXT_TOKENS)
        if number == _LAYERS - 1:  # only a text's last token is read
            x_TD = x_TD.reshape(-1, _TEXT_TOKENS, WIDTH).then("Gather", -1, axis=1)
        x_TD = _mixed(graph, x_TD, name)
    last_BD = graph.layer_norm(x_TD, "text_model.final_layer_norm", _EPSILON)
    return {"pooled": graph.linear(last_BD, "text_model.head", exact=True)}


def picture_tower(graph: OnnxGraph, tower: str, side: int) -> tuple[OnnxValue, OnnxValue]:
    """From the input `pixels`, the patches in a middle layer and at the end."""
    weights, count = graph.weights, side // PATCH
    pixels = graph.input("pixels", np.uint8).reshape(count, PATCH, count, PATCH * 3)
    patches_PK = pixels.transpose(0, 2, 1, 3).reshape(count**2, -1).then("CastLike", 1.0)
    kernel_KD = weights[f"{tower}.embeddings.patch_embedding.weight"].transpose(2, 3, 1, 0)
    added_PD = weights[f"{tower}.embeddings.position_embedding.weight"]
    added_PD = added_PD + weights[f"{tower}.embeddings.patch_embedding.bias"]
    layers = [(patches_PK * (2 / 255) + -1.0) @ kernel_KD.reshape(-1, WIDTH) + added_PD]
    for name in (f"{tower}.encoder.layers.{n}" for n in range(_LAYERS)):
        layers.append(_mixed(graph, _attended(graph, layers[-1], name, count**2), name))
    return layers[_MIDDLE_LAYER], graph.layer_norm(layers[-1], f"{tower}.post_layernorm", _EPSILON)


def _attended(graph: OnnxGraph, x_TD: OnnxValue, layer: str, length: int) -> OnnxValue:
    normed_TD = graph.layer_norm(x_TD, f"{layer}.layer_norm1", _EPSILON)
    qkv_TD = (graph.linear(normed_TD, f"{layer}.self_attn.{x}_proj") for x in "qkv")
    read_BLD = graph.attention(*(x.reshape(-1, length, WIDTH) for x in qkv_TD), heads=_HEADS)
    return x_TD + graph.linear(read_BLD.reshape(-1, WIDTH), f"{layer}.self_attn.out_proj")


def _mixed(graph: OnnxGraph, x_TD: OnnxValue, layer: str) -> OnnxValue:
    return x_TD + _mlp(graph, graph.layer_norm(x_TD, f"{layer}.layer_norm2", _EPSILON), layer)


def _mlp(graph: OnnxGraph, x_TD: OnnxValue, layer: str, exact: bool = False) -> OnnxValue:
    wide_TF = graph.linear(x_TD, f"{layer}.mlp.fc1", exact).then("Gelu", approximate="tanh")
    return graph.linear(wide_TF, f"{layer}.mlp.fc2", exact)
