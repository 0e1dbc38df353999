"""DETR, with its convolutions in int8. `benchmarks/fit_detector_ranges.py` fits their ranges.

P places of the feature map, Q queries, C classes, D the width.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL.Image import Image

from kgvqa.pretrained.int8.runtime import OnnxNetwork
from retrieval.encoders.text import Floats

if TYPE_CHECKING:
    from kgvqa.pretrained.int8.graph import OnnxGraph, OnnxValue

type Rounding = Callable[[OnnxValue, str], OnnxValue]

RANGES = Path(__file__).with_name("detr_ranges.json")

_WIDTH, _HEADS, _LAYERS, _EPSILON, _STRIDE = 256, 8, 6, 1e-5, 32
_BLOCKS = 3, 4, 6, 3
_MEAN, _DEVIATION = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
_RESNET = "model.backbone.conv_encoder.model"
_CORNERS = [[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]


class Detr:
    def __init__(self, folder: Path) -> None:
        self._network = OnnxNetwork(folder, detr_int8)

    def __call__(self, images: Sequence[Image]) -> list[Sequence[np.ndarray]]:
        found: list[Sequence[np.ndarray]] = []
        for image in images:
            chances_QC, boxes_Q4 = self._network(**inputs_for(image))
            named_QC = chances_QC[:, :-1]  # the last class is "nothing"
            found.append((named_QC.max(1), named_QC.argmax(1), boxes_Q4))
        return found


def inputs_for(image: Image) -> dict[str, np.ndarray]:
    places_PD = _places(image.height // _STRIDE, image.width // _STRIDE)
    return {"pixels": np.asarray(image)[None], "places": places_PD}


def _places(rows: int, columns: int) -> Floats:
    shares_P2 = (np.argwhere(np.ones((rows, columns))) + 1) / (rows, columns)
    angles = 2 * np.pi * shares_P2[..., None] / 1e4 ** np.linspace(0, 1, _WIDTH // 4, False)
    return np.stack([np.sin(angles), np.cos(angles)], -1, dtype=np.float32).reshape(-1, _WIDTH)


def detr_int8(graph: OnnxGraph) -> dict[str, OnnxValue]:
    ranges = json.loads(RANGES.read_bytes())
    return detr_with(graph, lambda x, name: graph.rounded(x, *ranges[name]))


def detr_with(graph: OnnxGraph, rounded: Rounding) -> dict[str, OnnxValue]:
    """`rounded` is given each input and output of a convolution, with a name for it."""

    def linear(x: OnnxValue, name: str) -> OnnxValue:
        return graph.linear(x, name, exact=True)

    def attended(x: OnnxValue, name: str, *qkv: OnnxValue) -> OnnxValue:
        qkv_1PD = (linear(y, f"{name}.{z}_proj") for y, z in zip(qkv, "qkv", strict=True))
        read = linear(graph.attention(*qkv_1PD, heads=_HEADS), f"{name}.out_proj")
        return graph.layer_norm(x + read, f"{name}_layer_norm", _EPSILON)

    def mixed(x: OnnxValue, name: str) -> OnnxValue:
        x += linear(linear(x, f"{name}.fc1").then("Relu"), f"{name}.fc2")
        return graph.layer_norm(x, f"{name}.final_layer_norm", _EPSILON)

    weights, places_PD = graph.weights, graph.input("places")
    projection = (weights[f"model.input_projection.{x}"] for x in ("weight", "bias"))
    seen_1PD = (
        _resnet(graph, rounded).then("Conv", *projection).reshape(1, _WIDTH, -1).transpose(0, 2, 1)
    )
    for name in (f"model.encoder.layers.{n}" for n in range(_LAYERS)):
        placed_1PD = seen_1PD + places_PD
        seen_1PD = attended(seen_1PD, f"{name}.self_attn", placed_1PD, placed_1PD, seen_1PD)
        seen_1PD = mixed(seen_1PD, name)
    queries_1QD, placed_1PD = (
        weights["model.query_position_embeddings.weight"],
        seen_1PD + places_PD,
    )
    x_1QD = graph.op("Identity", np.zeros_like(queries_1QD[None]))
    for name in (f"model.decoder.layers.{n}" for n in range(_LAYERS)):
        x_1QD = attended(x_1QD, f"{name}.self_attn", *[x_1QD + queries_1QD] * 2, x_1QD)
        x_1QD = attended(x_1QD, f"{name}.encoder_attn", x_1QD + queries_1QD, placed_1PD, seen_1PD)
        x_1QD = mixed(x_1QD, name)
    boxes = x_QD = graph.layer_norm(x_1QD, "model.decoder.layernorm", _EPSILON).reshape(-1, _WIDTH)
    for number, activation in enumerate(("Relu", "Relu", "Sigmoid")):
        boxes = linear(boxes, f"bbox_predictor.layers.{number}").then(activation)
    chances_QC = linear(x_QD, "class_labels_classifier").then("Softmax")
    return {"chances": chances_QC, "boxes": boxes @ _CORNERS}


def _resnet(graph: OnnxGraph, rounded: Rounding) -> OnnxValue:
    def convolved(
        x: OnnxValue, name: str, norm: str, stride: int = 1, relu: bool = True
    ) -> OnnxValue:
        """With its frozen norm folded in."""
        kernel = graph.weights[f"{_RESNET}.{name}.weight"]
        parts = "weight", "bias", "running_mean", "running_var"
        gain, bias, mean, variance = (graph.weights[f"{_RESNET}.{norm}.{x}"] for x in parts)
        gain = gain / np.sqrt(variance + _EPSILON)
        x = graph.convolution(x, kernel * gain[:, None, None, None], bias - mean * gain, stride)
        return rounded(x.then("Relu") if relu else x, name)

    pixels = graph.input("pixels", np.uint8, [1, "height", "width", 3]).then("CastLike", 1.0)
    x = (pixels.transpose(0, 3, 1, 2) + -_MEAN[:, None, None]) * (1 / _DEVIATION[:, None, None])
    x = convolved(rounded(x, "input"), "conv1", "bn1", 2)
    x = rounded(x.then("MaxPool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), "conv1")
    for stage, count in enumerate(_BLOCKS, 1):
        for number in range(count):
            block, stride = f"layer{stage}.{number}", 1 + (stage > 1 and number == 0)
            y = convolved(x, f"{block}.conv1", f"{block}.bn1")
            y = convolved(y, f"{block}.conv2", f"{block}.bn2", stride)
            y = convolved(y, f"{block}.conv3", f"{block}.bn3", relu=False)
            if number == 0:
                x = convolved(
                    x, f"{block}.downsample.0", f"{block}.downsample.1", stride, relu=False
                )
            x = rounded((x + y).then("Relu"), block)
    return x
