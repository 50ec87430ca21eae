"""NumPy code as an ONNX graph. Called with `Traced` arrays, a function adds its own arithmetic to the graph.

Such code may use the functions in the tables below, and must not branch on an array's values. Only operators that
OpenVINO and TensorRT have are written.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, partialmethod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import helper

from raysgl import numerics
from raysgl.features.graph import Graph, Value

_ELEMENTWISE = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "matmul": "MatMul",
    "negative": "Neg",
    "absolute": "Abs",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "expit": "Sigmoid",
    "maximum": "Max",
    "minimum": "Min",
    "floor": "Floor",
    "rint": "Round",
    "floor_divide": "Div",  # of lengths, which are whole and positive
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "equal": "Equal",
    "bitwise_and": "And",
    "bitwise_or": "Or",
    "invert": "Not",
}
_REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "max": "ReduceMax", "min": "ReduceMin"}
_ARG_REDUCTIONS = {"argmax": "ArgMax", "argmin": "ArgMin"}
_END = 2**31 - 1  # of a slice


@dataclass(eq=False)
class Traced(NDArrayOperatorsMixin):
    """A value of a graph. `example` is what NumPy gives for an example input, and says its type and its axes."""

    graph: Graph
    value: Value
    example: np.ndarray

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **ignored: Any) -> "Traced":
        examples = list(map(_example_of, inputs))
        with np.errstate(all="ignore"):
            example = ufunc(*examples)
        dtype = np.result_type(*examples) if example.dtype == bool else example.dtype
        operands = [self._as(dtype, one) for one in inputs]
        return self._then(getattr(self.graph, _ELEMENTWISE[ufunc.__name__])(*operands), example)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, keywords: Any) -> Any:
        return _FUNCTIONS[function](self, *args, **keywords)

    def __str__(self) -> str:
        return self.value

    def __bool__(self) -> bool:
        raise TypeError("A graph cannot branch on an array's values. Use np.where.")

    def __getitem__(self, index: Any) -> "Traced":
        """By slices with a step of 1, `None` and `...`, and by one number or array of numbers."""
        parts = list(index) if isinstance(index, tuple) else [index]
        graph, value, axis = self.graph, self.value, 0
        for part in parts:
            if part is None:
                value = graph.Unsqueeze(value, [axis])
                axis += 1
            elif part is Ellipsis:
                axis += self.ndim - sum(other is not None for other in parts) + 1
            elif isinstance(part, slice):
                if part.start is not None or part.stop is not None:
                    ends = (0 if part.start is None else part.start, _END if part.stop is None else part.stop)
                    value = graph.Slice(
                        value, *(end[None].value if isinstance(end, Traced) else [end] for end in ends), [axis]
                    )
                axis += 1
            else:
                value = graph.Gather(value, self._as(np.int64, part), axis=axis)
                axis += np.ndim(_example_of(part))
        return self._then(value, self.example[tuple(map(_example_of, parts))])

    @property
    def ndim(self) -> int:
        return self.example.ndim

    @property
    def dtype(self) -> np.dtype:
        return self.example.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        """Each length is traced too, unless the graph is for inputs of one size."""
        if self.graph.has_fixed_shapes:
            return self.example.shape
        lengths = self._then(self.graph.Shape(self.value), np.array(self.example.shape))
        return tuple(lengths[axis] for axis in range(self.ndim))

    @property
    def T(self) -> "Traced":
        return self.transpose(*reversed(range(self.ndim)))

    def transpose(self, *axes: int) -> "Traced":
        return self._then(self.graph.Transpose(self.value, perm=axes), self.example.transpose(axes))

    def astype(self, dtype: Any, copy: bool = True) -> "Traced":
        return self._then(self._as(dtype, self), self.example.astype(dtype))

    def reshape(self, *lengths: Any) -> "Traced":
        is_traced = any(isinstance(length, Traced) for length in lengths)
        shape = _stacked(self, lengths).value if is_traced else list(lengths)
        return self._then(self.graph.Reshape(self.value, shape), self.example.reshape(*map(_example_of, lengths)))

    def clip(self: Any, low: Any, high: Any = None) -> Any:
        above = np.maximum(self, low)
        return above if high is None else np.minimum(above, high)

    def _reduced(self, name: str, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> "Traced":
        example = getattr(self.example, name)(axis=axis, keepdims=keepdims)
        if name in _ARG_REDUCTIONS:
            value = getattr(self.graph, _ARG_REDUCTIONS[name])(self.value, axis=axis or 0, keepdims=keepdims)
        else:
            axes = np.arange(self.ndim) if axis is None else np.atleast_1d(axis)
            value = getattr(self.graph, _REDUCTIONS[name])(self._as(example.dtype, self), axes, keepdims=keepdims)
        return self._then(value, example)

    sum, mean = partialmethod(_reduced, "sum"), partialmethod(_reduced, "mean")
    max, min = partialmethod(_reduced, "max"), partialmethod(_reduced, "min")
    argmax, argmin = partialmethod(_reduced, "argmax"), partialmethod(_reduced, "argmin")

    def _then(self, value: Value, example: Any) -> "Traced":
        return Traced(self.graph, value, np.asarray(example, _in_graph(example.dtype)))

    def _as(self, dtype: Any, operand: Any) -> Any:
        """An operator's input, in that type."""
        dtype = _in_graph(dtype)
        if not isinstance(operand, Traced):
            return np.asarray(operand, dtype)
        if operand.dtype == dtype:
            return operand.value
        return self.graph.Cast(operand.value, to=helper.np_dtype_to_tensor_dtype(dtype))


def _in_graph(dtype: Any) -> np.dtype:
    return np.dtype(np.float32 if np.dtype(dtype).kind == "f" else dtype)


def _example_of(operand: Any) -> Any:
    if isinstance(operand, slice):
        return slice(_example_of(operand.start), _example_of(operand.stop))
    return operand.example[()] if isinstance(operand, Traced) else operand


def _concatenated(traced: Traced, arrays: Sequence[Any], axis: int = 0, dtype: Any = None) -> Traced:
    example = np.concatenate(list(map(_example_of, arrays)), axis, dtype=dtype)
    return traced._then(traced.graph.Concat(*map(partial(traced._as, example.dtype), arrays), axis=axis), example)


def _stacked(traced: Traced, arrays: Sequence[Any], axis: int = 0) -> Traced:
    new_axis = (*[slice(None)] * axis, None)
    arrays = [array if isinstance(array, Traced) else np.asarray(array) for array in arrays]
    return _concatenated(traced, [array[new_axis] for array in arrays], axis)


def _where(traced: Traced, condition: Any, one: Any, other: Any) -> Traced:
    example = np.where(*map(_example_of, (condition, one, other)))
    choices = (traced._as(example.dtype, choice) for choice in (one, other))
    return traced._then(traced.graph.Where(traced._as(bool, condition), *choices), example)


def _arange(traced: Traced, length: Any) -> Any:
    if not isinstance(length, Traced):
        return np.arange(length)
    return traced._then(traced.graph.Range(0, length.value, 1), np.arange(int(length.example)))


_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.concatenate: _concatenated,
    np.stack: _stacked,
    np.where: _where,
    np.arange: _arange,  # with `like=`
}


@numerics.largest.register
def _largest(values: Traced, count: int) -> Any:
    kept = values._as(np.int64, np.minimum(values.shape[-1], [count]))
    return values._then(values.graph.TopK(values.value, kept, outputs=2)[0], numerics.largest(values.example, count))


@numerics.squared_norms.register
def _squared_norms(rows: Traced) -> Any:
    return (rows * rows).sum(axis=1)


@numerics.lengths.register
def _lengths(rows: Traced) -> Any:
    return np.sqrt(_squared_norms(rows))


@numerics.picked.register
def _picked(numbers: Traced, table: np.ndarray) -> Traced:
    return numbers._then(numbers.graph.Gather(table, numbers.value), table[numbers.example])


@numerics.blocks.register
def _one_block(rows: Traced, size: int = 0) -> list[Traced]:
    return [rows]
