"""Writing an ONNX graph, layer by layer. T tokens, K input width, N output width."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from kgvqa.pretrained.int8.weights import PublishedWeights

_OPSETS = {"": 23, "com.microsoft": 1}
_IR_VERSION = 11
# AVX2 adds pairs of products in 16 bits, which 8-bit weights would overflow.
_LARGEST_WEIGHT, _LARGEST_INPUT = 63, 127
_ROTATED = 32
_HADAMARD = np.float32((-1.0) ** np.bitwise_count(np.bitwise_and.outer(*[range(_ROTATED)] * 2)))


@dataclass(frozen=True)
class OnnxValue:
    graph: OnnxGraph
    name: str

    def __add__(self, other: object) -> OnnxValue:
        return self.graph.op("Add", self, other)

    def __mul__(self, other: object) -> OnnxValue:
        return self.graph.op("Mul", self, other)

    def __matmul__(self, other: object) -> OnnxValue:
        return self.graph.op("MatMul", self, other)

    def reshape(self, *shape: int) -> OnnxValue:
        """A size of 0 is kept as it is."""
        return self.graph.op("Reshape", self, shape)

    def transpose(self, *order: int) -> OnnxValue:
        return self.graph.op("Transpose", self, perm=order)

    def then(self, kind: str, *others: object, **attributes: Any) -> OnnxValue:
        return self.graph.op(kind, self, *others, **attributes)


class OnnxGraph:
    """Layers are named as in the weights' file."""

    def __init__(self, weights: PublishedWeights) -> None:
        self.weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[str, np.ndarray] = {}
        self._quantised = cache(self._quantise)

    def input(
        self, name: str, dtype: type = np.float32, shape: list[Any] | None = None
    ) -> OnnxValue:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return OnnxValue(self, name)

    def op(self, kind: str, *inputs: object, **attributes: Any) -> OnnxValue:
        """An input is a value, a constant, or None for one that is left out."""
        names, output = list(map(self._name_of, inputs)), f"{kind}{len(self._nodes)}"
        domain, _, kind = kind.rpartition(".")
        self._nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return OnnxValue(self, output)

    def linear(self, x_TK: OnnxValue, name: str, exact: bool = False) -> OnnxValue:
        weight_NK = self.weights[f"{name}.weight"]
        y_TN = x_TK @ weight_NK.T if exact else self._int8_product(x_TK, weight_NK)
        return y_TN + self.weights[f"{name}.bias"] if f"{name}.bias" in self.weights else y_TN

    def convolution(
        self, x: OnnxValue, kernel: np.ndarray, bias: np.ndarray, stride: int
    ) -> OnnxValue:
        """It runs in int8 if `x` and the result are `rounded`."""
        rounded_NK, steps_N = _rounded_rows(kernel.reshape(len(kernel), -1))
        steps = steps_N, np.zeros(len(kernel), np.int8)
        weight = self.op("DequantizeLinear", rounded_NK.reshape(kernel.shape), *steps, axis=0)
        return x.then("Conv", weight, bias, strides=[stride] * 2, pads=[kernel.shape[-1] // 2] * 4)

    def rounded(self, x: OnnxValue, least: float, most: float) -> OnnxValue:
        """To 256 levels, one of which is zero."""
        step = (most - least) / 255
        levels = step, np.uint8(round(-least / step))
        return x.then("QuantizeLinear", *levels).then("DequantizeLinear", *levels)

    def layer_norm(self, x: OnnxValue, name: str, epsilon: float) -> OnnxValue:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return x.then("LayerNormalization", gain, bias, epsilon=epsilon)

    def attention(
        self, *qkv_BLD: OnnxValue, heads: int, bias_BHLL: OnnxValue | None = None, scale: float = 0
    ) -> OnnxValue:
        kind = "com.microsoft.MultiHeadAttention"
        return self.op(kind, *qkv_BLD, None, None, bias_BHLL, num_heads=heads, scale=float(scale))

    def save(self, file: Path, outputs: Mapping[str, OnnxValue]) -> None:
        named = [helper.make_node("Identity", [x.name], [name]) for name, x in outputs.items()]
        graph = helper.make_graph(
            [*self._nodes, *named],
            file.stem,
            self._inputs,
            [helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, None) for x in outputs],
        )
        opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        while self._constants:
            name, constant = self._constants.popitem()
            model.graph.initializer.append(numpy_helper.from_array(constant, name))
        onnx.save(model, file, save_as_external_data=True, location=f"{file.stem}.weights")

    def _int8_product(self, x_TK: OnnxValue, weight_NK: np.ndarray) -> OnnxValue:
        """Each token has a scale of its own, so its result does not depend on its batch.

        A few channels of a transformer are far larger than the rest, which rounding would lose.
        So both sides are first rotated by a Hadamard matrix, which cancels out in the product
        (Ashkboos et al., 2024, QuaRot).
        """
        rotated_NK = (weight_NK.reshape(-1, _ROTATED) @ _HADAMARD).reshape(weight_NK.shape)
        rounded_NK, steps_N = _rounded_rows(rotated_NK)
        rounded_KN = rounded_NK.T
        rounded_TK, steps_T1 = self._quantised(x_TK, weight_NK.shape[1])
        scales = 1.0, steps_N / _ROTATED, np.uint8(128)
        return rounded_TK.then("com.microsoft.MatMulIntegerToFloat", rounded_KN, *scales) * steps_T1

    def _quantise(self, x_TK: OnnxValue, width: int) -> tuple[OnnxValue, OnnxValue]:
        rotated_TK = (x_TK.reshape(-1, _ROTATED) @ _HADAMARD).reshape(-1, width)
        largest_T = rotated_TK.then("Abs").then("ReduceMax", [1], keepdims=0)
        steps_T = largest_T * (1 / _LARGEST_INPUT) + 1e-30
        zeros_T = self.op("Expand", np.uint8(128), steps_T.then("Shape"))
        return rotated_TK.then("QuantizeLinear", steps_T, zeros_T, axis=0), steps_T.reshape(-1, 1)

    def _name_of(self, given: object) -> str:
        if given is None or isinstance(given, OnnxValue):
            return given.name if given else ""
        constant, name = np.asarray(given), f"constant{len(self._constants)}"
        self._constants[name] = np.float32(constant) if constant.dtype == float else constant
        return name


def _rounded_rows(weight_NK: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    steps_N = np.abs(weight_NK).max(1).clip(1e-12) / _LARGEST_WEIGHT
    return np.rint(weight_NK / steps_N[:, None]).astype(np.int8), steps_N
