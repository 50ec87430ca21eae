"""Writing an ONNX graph by hand, an operator to a call."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 20

Value = str  # the name of a tensor in the graph


class Graph:
    """`graph.MatMul(a, b)` adds that operator, and gives its output. An argument that is no Value is a constant."""

    def __init__(self, name: str, *, has_fixed_shapes: bool = False) -> None:
        self.has_fixed_shapes = has_fixed_shapes
        self._name = name
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[Value, onnx.TensorProto] = {}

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
        """Add all of another graph, which has no subgraphs, and give its outputs."""
        other = onnx.compose.add_prefix_graph(other, f"{self._name}/{len(self._nodes)}/")
        for value, parameter in zip(inputs, other.input, strict=True):
            self.named(value, parameter.name)
        constants = {tensor.name: self._constant(numpy_helper.to_array(tensor)) for tensor in other.initializer}
        for node in other.node:
            node.input[:] = [constants.get(name, name) for name in node.input]
        self._nodes += other.node
        return [output.name for output in other.output]

    def doubles(self, *values: Any) -> list[Value]:
        """Constants that are not whole pass through float32."""
        return [self.Cast(value, to=onnx.TensorProto.DOUBLE) for value in values]

    def parts(self, length: Value, part: Value | list[int]) -> Value:
        """How many parts cover a length: a division of whole numbers that rounds up."""
        return self.Div(self.Add(length, self.Sub(part, 1)), part)

    def finished(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> onnx.GraphProto:
        """Each input and output is `typed`."""
        return helper.make_graph(self._nodes, self._name, inputs, outputs, list(self._constants.values()))

    def _value(self, given: Any) -> Value:
        if isinstance(given, str):
            return given
        array = np.asarray(given)
        return self._constant(array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array)

    def _constant(self, array: np.ndarray) -> Value:
        """Equal arrays are stored once, so a network that is called twice has its weights once."""
        content = hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes())
        if (name := f"{self._name}/{content.hexdigest()[:16]}") not in self._constants:
            self._constants[name] = numpy_helper.from_array(array, name)
        return name


class Output(NamedTuple):
    value: Any  # a Value, or what is traced
    dtype: type
    shape: Sequence[int | str]


def for_each_picture(body: Graph, outputs: Mapping[str, Output], size: tuple[int, int] | None) -> onnx.ModelProto:
    """A model that takes a batch, `image`, from a graph that takes one picture, `one`, of this or any size.

    With a size, `one` is float32, and so is a uint8 output within the body: TensorRT has bytes only at a model's ends.
    """
    graph, shape = Graph("raysgl"), [*(size[::-1] if size else ("height", "width")), 3]
    within = [
        typed(str(one.value), np.float32 if one.dtype is np.uint8 else one.dtype, one.shape) for one in outputs.values()
    ]
    step = body.finished([typed("one", np.float32 if size else np.uint8, shape)], within)
    pictures = graph.Cast("image", to=onnx.TensorProto.FLOAT) if size else "image"
    values = graph.Scan(pictures, body=step, num_scan_inputs=1, outputs=len(outputs))
    for value, (name, output) in zip(values, outputs.items(), strict=True):
        graph.named(graph.Cast(value, to=onnx.TensorProto.UINT8) if output.dtype is np.uint8 else value, name)
    typed_outputs = [typed(name, output.dtype, ["batch", *output.shape]) for name, output in outputs.items()]
    return model_of(graph.finished([typed("image", np.uint8, ["batch", *shape])], typed_outputs))


def model_of(graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)


def typed(value: Value, dtype: type, shape: Sequence[int | str] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(value, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
