"""Writing an ONNX graph by hand, an operator to a call."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 20

Value = str  # the name of a tensor in the graph


class Graph:
    """`graph.MatMul(a, b)` adds that operator, and gives its output. An argument that is no Value is a constant."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        def add(*inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
            names = [f"{self._name}/{len(self._nodes)}/{number}" for number in range(outputs)]
            self._nodes.append(helper.make_node(operator, list(map(self._value, inputs)), names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def named(self, value: Value, name: str) -> Value:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        return name

    def call(self, other: onnx.GraphProto, *inputs: Value) -> list[Value]:
        """Add all of another graph, and give its outputs."""
        other = onnx.compose.add_prefix_graph(other, f"{self._name}/{len(self._nodes)}/")
        for value, parameter in zip(inputs, other.input, strict=True):
            self.named(value, parameter.name)
        self._nodes += other.node
        self._constants += other.initializer
        return [output.name for output in other.output]

    def doubles(self, *values: Any) -> list[Value]:
        """Constants that are not whole pass through float32."""
        return [self.Cast(value, to=onnx.TensorProto.DOUBLE) for value in values]

    def parts(self, length: Value, part: Value | list[int]) -> Value:
        """How many parts cover a length: a division of whole numbers that rounds up."""
        return self.Div(self.Add(length, self.Sub(part, 1)), part)

    def finished(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> onnx.GraphProto:
        """Each input and output is `typed`."""
        return helper.make_graph(self._nodes, self._name, inputs, outputs, self._constants)

    def _value(self, given: Any) -> Value:
        if isinstance(given, str):
            return given
        array = np.asarray(given)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, f"{self._name}/constant/{len(self._constants)}"))
        return self._constants[-1].name


def model_of(graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)


def typed(value: Value, dtype: type, shape: Sequence[int | str] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(value, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
