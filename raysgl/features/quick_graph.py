"""DINOv2 as an ONNX graph with less arithmetic: 8-bit products, and a last layer for the class token alone.

It is written from the weights, since importing torch and exporting would take longer than a small dataset does.
The graph takes one picture, so that no picture's features depend on another's. `benchmarks/quick.py` gives its cost.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import TensorProto

from raysgl.features.graph import Graph, Value, typed
from raysgl.features.precision import Precision

HEAD_WIDTH, LAYERS, SMALL_WIDTH = 64, 12, 384
LARGEST_WEIGHT = 63  # with 7 bits, AVX2's 16-bit sums cannot overflow, and every CPU gives the same products
INPUT = "square"


class _Dinov2:
    """Tokens are the rows of a matrix, the class token first."""

    def __init__(self, weights: Mapping[str, np.ndarray], precision: Precision) -> None:
        self.graph, self._weights, self._precision = Graph("quick"), weights, precision
        self.width = len(weights["layernorm.weight"])

    def features(self, picture: Value, side: int) -> Value:
        graph, tokens = self.graph, self._embedded(picture, side)
        for layer in range(LAYERS):
            tokens = self._block(tokens, layer, class_token_only=layer == LAYERS - 1)
        return graph.Reshape(graph.LayerNormalization(tokens, *self._pair("layernorm"), epsilon=1e-6), [self.width])

    def patch_tokens(self, picture: Value, layers: Sequence[int]) -> Value:
        """Of shape (layers, patches, width). The blocks after the last that is asked for are left out."""
        graph, tokens, outputs = self.graph, self._embedded(picture), []
        for layer in range(max(layers)):
            tokens = self._block(tokens, layer)
            if layer + 1 in layers:
                outputs.append(graph.Unsqueeze(graph.Slice(tokens, [1], [2**31], [0]), [0]))
        return graph.Concat(*outputs, axis=0)

    def _embedded(self, picture: Value, side: int | None = None) -> Value:
        """Without `side`, the picture may have any shape."""
        graph, positions = self.graph, self._weights["embeddings.position_embeddings"][0]
        batch = graph.Unsqueeze(picture, [0])
        kernel, bias = self._pair("embeddings.patch_embeddings.projection")
        stride = kernel.shape[-1]
        patches = graph.Conv(batch, kernel, bias, strides=[stride, stride])
        trained_side = math.isqrt(len(positions) - 1)
        grid = positions[1:].T.reshape(1, self.width, trained_side, trained_side)
        if side:  # the runtime does this once
            grid = graph.Resize(grid, "", "", [1, self.width, side // stride, side // stride], mode="cubic")
        else:  # resizing an identity gives each axis's matrix, and two products are far quicker than resizing the grid
            lengths = graph.Split(graph.Shape(patches, start=2), num_outputs=2, outputs=2)
            shapes = [graph.Concat(length, [trained_side], axis=0) for length in lengths]
            down, across = (graph.Resize(np.eye(trained_side), "", "", shape, mode="cubic") for shape in shapes)
            grid = graph.MatMul(down, graph.MatMul(grid, graph.Transpose(across)))
        rows = graph.Transpose(graph.Reshape(graph.Add(patches, grid), [self.width, -1]))
        return graph.Concat(self._weights["embeddings.cls_token"][0] + positions[0], rows, axis=0)

    def _block(self, tokens: Value, layer: int, *, class_token_only: bool = False) -> Value:
        graph, name = self.graph, f"encoder.layer.{layer}"
        tokens = self._attended(tokens, name, is_last=class_token_only)
        hidden = graph.Gelu(self._normalised_linear(tokens, f"{name}.norm2", *self._pair(f"{name}.mlp.fc1")))
        # In DINOv2-base, a few hidden values are so large that 8 bits would round all the others to zero.
        linear = self._linear if self.width == SMALL_WIDTH else self._exact_linear
        return graph.Add(tokens, linear(hidden, *self._scaled_pair(f"{name}.mlp.fc2", f"{name}.layer_scale2")))

    def _attended(self, tokens: Value, name: str, *, is_last: bool) -> Value:
        graph, count = self.graph, self.width // HEAD_WIDTH
        query, key, value = (self._pair(f"{name}.attention.attention.{part}") for part in ("query", "key", "value"))
        weight, bias = (np.concatenate([q / HEAD_WIDTH**0.5, k, v]) for q, k, v in zip(query, key, value, strict=True))
        projected = self._normalised_linear(tokens, f"{name}.norm1", weight, bias)
        parts = graph.Split(projected, axis=1, num_outputs=3 * count, outputs=3 * count)
        queries, keys, values = parts[:count], parts[count : 2 * count], parts[2 * count :]
        if is_last:
            tokens, queries = graph.Gather(tokens, [0]), [graph.Gather(rows, [0]) for rows in queries]
        heads = [  # one at a time, so that the attention stays in the processor's cache
            graph.MatMul(graph.Softmax(graph.MatMul(head_queries, graph.Transpose(head_keys))), head_values)
            for head_queries, head_keys, head_values in zip(queries, keys, values, strict=True)
        ]
        mixed = graph.Concat(*heads, axis=1)
        change = self._linear(mixed, *self._scaled_pair(f"{name}.attention.output.dense", f"{name}.layer_scale1"))
        return graph.Add(tokens, change)

    def _normalised_linear(self, tokens: Value, norm: str, weight: np.ndarray, bias: np.ndarray) -> Value:
        """Each channel's scale is shared between the input and the weights, so that 8 bits suit both."""
        gain, shift = self._pair(norm)
        share = ((weight * gain) ** 2).mean(axis=0) ** 0.25 + 1e-9
        normalised = self.graph.LayerNormalization(tokens, share, epsilon=1e-6)
        return self._linear(normalised, weight * gain / share, bias + weight @ shift)

    def _linear(self, rows: Value, weight: np.ndarray, bias: np.ndarray) -> Value:
        linears = {
            Precision.EXACT: self._exact_linear,
            Precision.INT8: self._rounded_linear,
            Precision.PORTABLE: self._emulated_linear,
        }
        return linears[self._precision](rows, weight, bias)

    def _exact_linear(self, rows: Value, weight: np.ndarray, bias: np.ndarray) -> Value:
        return self.graph.Add(self.graph.MatMul(rows, weight.T), bias)

    def _rounded_linear(self, rows: Value, weight: np.ndarray, bias: np.ndarray) -> Value:
        """ONNX Runtime fuses these operators into one."""
        graph, (whole_weight, steps) = self.graph, _quantised(weight)
        whole, step, zero = graph.DynamicQuantizeLinear(rows, outputs=3)
        products = graph.MatMulInteger(whole, whole_weight, zero, np.int8(0))
        return graph.Add(graph.Mul(graph.Cast(products, to=TensorProto.FLOAT), graph.Mul(step, steps)), bias)

    def _emulated_linear(self, rows: Value, weight: np.ndarray, bias: np.ndarray) -> Value:
        """The same rounding in float32, since the detector has learnt from tokens that were rounded so."""
        graph, (whole_weight, steps) = self.graph, _quantised(weight)
        low, high = graph.Min(graph.ReduceMin(rows), 0.0), graph.Max(graph.ReduceMax(rows), 0.0)
        step = graph.Div(graph.Sub(high, low), 255.0)
        lowest = graph.Round(graph.Div(low, step))
        whole = graph.Min(graph.Max(graph.Round(graph.Div(rows, step)), lowest), graph.Add(lowest, 255.0))
        return self._exact_linear(graph.Mul(whole, step), (whole_weight * steps).T, bias)

    def _scaled_pair(self, name: str, layer_scale: str) -> tuple[np.ndarray, np.ndarray]:
        (weight, bias), scale = self._pair(name), self._weights[f"{layer_scale}.lambda1"]
        return weight * scale[:, None], bias * scale

    def _pair(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]


def _quantised(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers, as (inputs, outputs), and each output's step."""
    steps = np.abs(weight).max(axis=1) / LARGEST_WEIGHT + 1e-20
    return np.round(weight.T / steps).astype(np.int8), steps


def build_graph(weights: Mapping[str, np.ndarray], side: int, precision: Precision) -> onnx.GraphProto:
    """From one normalised picture, channels first, to its features."""
    network = _Dinov2(weights, precision)
    output = network.features(INPUT, side)
    return network.graph.finished(
        [typed(INPUT, np.float32, [3, side, side])], [typed(output, np.float32, [network.width])]
    )


def build_patch_graph(
    weights: Mapping[str, np.ndarray], layers: Sequence[int], precision: Precision
) -> onnx.GraphProto:
    """From one normalised picture, whose sides are whole patches, to these layers' patch tokens."""
    network = _Dinov2(weights, precision)
    output = network.patch_tokens(INPUT, layers)
    inputs = [typed(INPUT, np.float32, [3, "height", "width"])]
    return network.graph.finished(inputs, [typed(output, np.float32, [len(layers), "patches", network.width])])
